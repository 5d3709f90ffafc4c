"""The report's pictures. Each takes what `tailwise.evaluate` returns, and gives a Matplotlib figure.

A notebook shows the figure, and `figure.savefig(path)` keeps it. `comparison`, `effect` and `explanation` take what
`tailwise.compare`, `effect` and `explain` return.
"""

from tailwise.plots._accuracy import error_along_target, predictions, rare_focus, target_histogram
from tailwise.plots._calibration import coverage, pit, rootogram
from tailwise.plots._comparison import comparison
from tailwise.plots._decisions import actual_expected, double_lift, lift, relativities, tail
from tailwise.plots._explanations import effect, explanation
from tailwise.plots._inside import expert_errors, expert_wins, importance, training
from tailwise.plots._maps import maps
from tailwise.plots._spread import dispersion, ood_scores, row_distributions, uncertainty
from tailwise.plots._survival import survival

__all__ = [
    "actual_expected",
    "comparison",
    "coverage",
    "dispersion",
    "double_lift",
    "effect",
    "error_along_target",
    "expert_errors",
    "expert_wins",
    "explanation",
    "importance",
    "lift",
    "maps",
    "ood_scores",
    "pit",
    "predictions",
    "rare_focus",
    "relativities",
    "rootogram",
    "row_distributions",
    "survival",
    "tail",
    "target_histogram",
    "training",
    "uncertainty",
]
