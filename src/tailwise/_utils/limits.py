"""Sizes well above real use, past which a refusal is better than running out of memory. docs/limits.md lists them."""

MOST_COLUMNS = 20_000
LONGEST_CELL = 1_000_000
MOST_LEVELS = 100_000
LARGEST_COUNT = 1e12
LARGEST_WORKBOOK = 1 << 30
MOST_TOTALS = 100_000
MOST_PIXELS = 80_000_000
MOST_POINTS = 20_000_000
LARGEST_FILE = 512 << 20
