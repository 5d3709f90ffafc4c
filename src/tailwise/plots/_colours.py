"""Colours that stay apart for colour-blind readers too."""

INK = "#1f2933"
GREY = "#7b8794"
PALE = "#e4e7eb"
BLUE = "#2166ac"
AMBER = "#e69f00"
RED = "#c0392b"
REGION_COLOURS = {"many": BLUE, "medium": AMBER, "few": RED}
SERIES = [BLUE, AMBER, RED, "#009e73", "#8e6bbf", "#56b4e9"]
