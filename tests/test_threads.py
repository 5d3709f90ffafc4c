"""Limits on threads that overlap in time."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_info

from tailwise._utils.devices import threads


def limits():
    return torch.get_num_threads(), {one["filepath"]: one["num_threads"] for one in threadpool_info()}


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_overlapping_limits_leave_every_thread_as_it_was(first_to_leave):
    expected = limits()
    calls = [threads(2), threads(3)]
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as later:
        workers = [one, other]
        before = one.submit(limits).result()
        for worker, call, limit in zip(workers, calls, (2, 3), strict=True):
            worker.submit(call.__enter__).result()
            assert worker.submit(torch.get_num_threads).result() == limit
        for number in (first_to_leave, 1 - first_to_leave):
            workers[number].submit(calls[number].__exit__, None, None, None).result()
        assert [worker.submit(limits).result() for worker in (one, other, later)] == [before] * 3
    assert limits() == expected
