import numpy as np
from scipy import stats

from tailwise._data.hashing import digest
from tailwise._data.sampling import Reservoir


def test_a_reservoir_is_even_ordered_and_keeps_what_it_must():
    reservoir = Reservoir(2000, np.concatenate, always=lambda rows: [rows.argmin()])
    for chunk in np.split(np.arange(100_000), [10, 5000, 90_000]):
        reservoir.add(chunk, last_resort=chunk % 2 == 1)
    sample = reservoir.sample()
    assert len(sample) in (2000, 2001) and sample[0] == 0 and (np.diff(sample) > 0).all() and not (sample % 2).any()
    assert stats.kstest(sample / 100_000, "uniform").pvalue > 0.01


def test_a_digest_tells_apart_what_reads_alike_when_joined():
    things = [(2, 11), (21, 1), ([2], [11]), ([2, 11], []), (np.zeros(2),), (np.zeros(2, np.int64),)]
    assert len({digest(*thing) for thing in things}) == len(things)
    assert digest({"a": np.arange(6.0)[::2]}) == digest({"a": np.array([0.0, 2, 4])})
