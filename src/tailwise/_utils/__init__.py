"""Errors, formatting, files, processes and progress. Only `devices` imports PyTorch, so it is not gathered here."""

# ruff: noqa: F401
from tailwise._utils.errors import (
    InputError,
    TailwiseWarning,
    abridged,
    choices,
    numbered,
    offenders,
    reading,
    require,
    row_number,
    warn,
)
from tailwise._utils.files import cache_folder, check_writable, replacing
from tailwise._utils.formatting import counted, figure, percent, plain_table
from tailwise._utils.processes import ProcessGroup, find_process_group, is_rank_zero
from tailwise._utils.progress import ProgressCallback, progress_bar, silent
