"""Whether a model leans on the date, when no `time` is named.

Rows held out at random lie among training rows of the same days, which later rows will not.
"""

from dataclasses import replace

import numpy as np

from tailwise._data.columns.schema import Rows
from tailwise._data.splitters import Split
from tailwise._data.stretches import find_clock
from tailwise._training.candidate import Candidate
from tailwise._utils import warn

_MIN_ROWS = 50
_MAX_ROWS = 2000
_WORSE = 1.03
_EVIDENCE = 2.5  # standard errors


def warn_of_drift(candidate: Candidate, split: Split) -> None:
    """Held-out rows are predicted as they are, and with each other's dates."""
    data = candidate.data
    clock = find_clock(data.schema, data.rows)
    if clock is None or data.given_folds is not None or data.stretches is not None or not split.members_hold_folds:
        return
    times = data.rows.values[clock.name]
    known = np.flatnonzero(~np.isnan(times) & split.val_mask.any(0))
    if len(known) < _MIN_ROWS:
        return
    picked = np.random.default_rng(0).permutation(known)[:_MAX_ROWS]
    rows = data.rows[picked]
    member = split.val_mask[:, picked].argmax(0)
    shifts = np.roll(times[picked], 1) - times[picked]
    if clock.kind == "date" and np.ptp(times[known]) > 70:  # the weekday and the hour will come again
        shifts = 7 * np.round(shifts / 7)

    def errors(rows: Rows) -> np.ndarray:
        model = candidate.model
        output = model.output_of(model.raw(model.inputs(rows, member % len(split.folds))), rows)
        return data.observations[picked].errors(output.by(member).locations().mean((0, 1)))

    dated = errors(rows)
    gaps = errors(replace(rows, values=rows.values | {clock.name: times[picked] + shifts})) - dated
    if gaps.mean() > max((_WORSE - 1) * dated.mean(), _EVIDENCE * gaps.std() / np.sqrt(len(gaps))):
        warn(
            f"the model leans on {clock.name!r}, and its held-out rows lie among training rows of the same times. If "
            "you will predict later rows, its scores may be too good and its intervals too narrow: pass "
            f"--time {clock.name} (time={clock.name!r} in Python)."
        )
