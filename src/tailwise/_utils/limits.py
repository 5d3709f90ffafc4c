"""Sizes well above real use, past which a refusal is better than running out of memory. docs/limits.md lists them."""

MAX_COLUMNS = 20_000
MAX_SPARSE_CELLS = 250_000_000
MAX_CELL_LENGTH = 1_000_000
MAX_LEVELS = 100_000
MAX_COUNT = 1e12
MAX_WORKBOOK_BYTES = 1 << 30
MAX_TOTALS = 100_000
MAX_PIXELS = 80_000_000
MAX_POINTS = 20_000_000
MAX_FILE_BYTES = 512 << 20
CELLS_PER_BLOCK = 1 << 16
"""How many numbers one operation should take, to stay in a core's cache."""
MAX_PERIODS = 5000
MAX_GROUPS = 1000
