"""From each older format to the next, on the JSON alone.

A migration states the values that its format assumed. It imports nothing that may be tuned, and once released it is
never changed.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Node = dict[str, Any]
_LABEL_ROLES = ("censored", "event", "upper", "entry", "trials")


def _nodes(data: Any) -> Iterator[Node]:
    if isinstance(data, dict):
        yield data
        data = list(data.values())
    for child in data if isinstance(data, list) else ():
        yield from _nodes(child)


def _offsets_in_format_1(method: str, target: Node) -> list[float]:
    """The raw outputs at which the head started."""
    family = re.split(r"[(+]", method)[0]
    mean = max(target["plain"]["centre"], 1e-6)
    variance = max(target["plain"]["scale"] ** 2, 1e-3 * mean)
    spreads = {"logistic": -1.0, "bmc": -1.0, "gai": -1.0, "natural_gaussian": 0.5, "log_normal": -0.2}
    spreads |= dict.fromkeys(["double_poisson", "ddpn"], math.log(mean / variance))
    spreads["negative_binomial"] = math.log(max(variance - mean, 0.05 * mean) / mean**2)
    offsets = [0.0] if family in ("l1", "l2", "poisson") else [0.0, spreads.get(family, -0.5)]
    if mixture := re.search(r"mixture\(components=(\d\d?)\)", method):
        steps = np.linspace(-1, 1, int(mixture[1]))
        offsets = np.concatenate([0.3 * steps, *(spread + 0.5 * steps for spread in offsets[1:]), 0 * steps]).tolist()
    if "zero_inflated" in method:
        share = min(max(target["zero_share"] / (1 if family == "log_normal" else 2), 1e-3), 1 - 1e-3)
        offsets.append(math.log(share / (1 - share)))
    return offsets


def _from_format_1(node: Node) -> None:
    """Format 1 left these to the code that opened it, or lacked them."""
    if node["@"] == "model":
        node["usual_values"] = {"@": "map", "items": []}
        node["focus_rule"] = {"@": "focus_rule", "smoothing": 0.0, "slope": 1.0, "step": 1.0}
        node["architecture"] = {"@": "architecture", "width": node.pop("width"), "depth": 3}
        node["architecture"]["offsets"] = _offsets_in_format_1(node["method"], node["target"])
        node["architecture"]["spread_lr_scale"] = 0.1 if "uvote(" in node["method"] else 1.0
    elif node["@"] == "map" and any(key == "random_state" for key, _ in node["items"]):  # the settings
        node["items"] += [[name, None] for name in ("time", "time_limit", "increasing", "decreasing", *_LABEL_ROLES)]
    elif node["@"] == "table_encoder":
        node.update(turned=[], deep_forest=None, constraints=[])
        node["sizes"] = {"@": "embedding_sizes", "n_bins": 40, "few_levels": 32, "d_number": 4, "d_level": 8}
    elif node["@"] == "schema":
        node.update(numbered=False, least_entry=None, roles={"@": "label_roles"} | dict.fromkeys(_LABEL_ROLES))
    elif node["@"] == "column":
        node.update(zone=None, is_duration=None)
    elif node["@"] == "framing":
        node["white"] = None
    elif node["@"] == "pretrained":
        node["digest"] = None
    elif node["@"] == "vision_backbone":
        node["blue_first"] = False
    elif node["@"] == "target":
        node.update(spikes=[], spike_shares=[], follow_up=None, has_trials=False, is_constrained=False)
    elif node["@"] == "spread":
        node.update(tails=[], level=1.0, level_sd=None)
    elif node["@"] == "held_out":
        node.update(dict.fromkeys(["balance", "log_score", "brier", "baseline_brier", "concordance"]))
    elif node["@"] == "novelty":
        node.update(handicaps=[0.0, 0.0, 0.0, 2.5], max_axes=32)
    elif node["@"] == "conformal":
        node["anchors"] = {"@": "anchors", "levels": [0.1, 0.5, 0.9], "floor": 0.1}


def _from_format_2(node: Node) -> None:
    if node["@"] == "model":
        node.update(pool=None, experts=None, profile=None, n_since_update=None)
    elif node["@"] == "architecture":
        node["precision"] = "float64"
    elif node["@"] == "target":
        node["asinh"] = None
    elif node["@"] == "layout":
        node["holidays"] = None
    elif node["@"] == "series_model":
        node.update(last_time=None, network_share=1.0, plain_factors=[1.0])
    elif node["@"] == "clock":
        node["hours"] = []
    elif node["@"] == "feature_plan":
        node.update(trend_share=0.0, cycles=4.0, detrending=0.0, spike_ratio=1e300, days=[], coefficients=[], logged=[])
        node.update(curves={"@": "map", "items": []}, max_regression_season=30, partials_out=False)
    elif node["@"] == "anchors":
        node["tail"] = 0.0
    elif node["@"] == "follow_up":
        del node["may_never_end"]
    elif node["@"] == "spread":
        node["mean_multiplier"] = node.pop("level")
    elif node["@"] in ("table_encoder", "linear_encoder"):
        node.update(oblique_columns=node.pop("turned"), oof_scales=node.pop("helper_scales"))


_MIGRATIONS: list[Callable[[Node], None]] = [_from_format_1, _from_format_2]
FORMAT = 1 + len(_MIGRATIONS)


def migrate(content: Any, number: int) -> None:
    """Bring the content of a file of this format up to the current one, in place."""
    for migration in _MIGRATIONS[number - 1 :]:
        for node in list(_nodes(content)):
            migration(node)
