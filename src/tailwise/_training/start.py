"""From a table in memory or on disk to a job, with its spool and its checkpoints."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise._data.hashing import digest
from tailwise._data.io.reading import Source
from tailwise._data.observations import check_labels, read_bounds
from tailwise._data.stream import Chunk, Stream
from tailwise._data.target.stats import Kind
from tailwise._methods.recipe import assemble
from tailwise._training.checkpoint import SUFFIX
from tailwise._training.data import FitData
from tailwise._training.prepare import has_media, prepare
from tailwise._training.streaming.spool import Spool
from tailwise._utils.errors import InputError, warn
from tailwise._utils.progress import ProgressCallback


def start(
    kind: Kind,
    settings: dict[str, Any],
    X: Any,
    y: Any,
    weight: Any,
    groups: Any,
    validation: Any,
    on_progress: ProgressCallback,
) -> FitData:
    if not isinstance(X, str | os.PathLike):
        return prepare(kind, settings, X, y, weight, groups, validation)
    if not isinstance(y, str) or not all(isinstance(name, str | None) for name in (weight, groups)):
        raise InputError("when X is a path, y, sample_weight and groups are the names of its columns.")
    spared = [settings["exposure"]] if isinstance(settings["exposure"], str) else []
    stream = Stream(Source(Path(X), warn), y, weight, groups, spared=spared, dense=settings["dense"])
    return start_streamed(
        kind, settings, stream, *stream.sample(has_media(settings), on_progress), validation, on_progress
    )


def start_streamed(
    kind: Kind,
    settings: dict[str, Any],
    stream: Stream,
    sample: Chunk,
    n_rows: int,
    validation: Any,
    on_progress: ProgressCallback,
) -> FitData:
    job = prepare(kind, settings, sample.X, sample.y, sample.weight, sample.groups, validation, sample.row_ids)
    if len(sample.y) == n_rows:
        return job

    def check(y: np.ndarray) -> None:
        check_labels(y, job.target_name, kind, read_bounds(settings["bounds"]))
        assemble(job.parts).family.check(y, job.target)

    used = sample.pick(np.flatnonzero(sample.weight))
    return replace(job, spool=Spool(stream, n_rows, used, job.schema, check, job.processes, on_progress))


def with_checkpoints(job: FitData, folder: str | os.PathLike[str] | None) -> FitData:
    """Checkpoints are named for the rows and the settings, so no fit can take up another's."""
    if folder is None:
        return job

    def name() -> Path:
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot keep checkpoints in {folder}: {error.strerror}.") from None
        values = {key: own[:: job.unit] if own.dtype == object else own for key, own in job.rows.values.items()}
        rows = (
            job.schema,
            values,
            job.rows.exposure,
            job.y,
            job.weight,
            job.groups,
            job.n_given,
            job.spool and job.spool.digest,
        )
        return Path(folder) / digest(rows, job.target, job.parts, job.choices, job.n_members, job.effort, job.seed)

    return replace(job, checkpoints=job.processes.run_on_rank_zero(name))


def checkpoints_of(job: FitData, others: bool = False) -> list[Path]:
    if job.checkpoints is None:
        return []
    found = job.checkpoints.parent.glob(f"*{SUFFIX}")
    return [path for path in found if path.name.startswith(job.checkpoints.name) != others]
