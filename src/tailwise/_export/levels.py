"""A category's strings as the places of its levels, forgiving what `Column` does: spacing, spelling and zeros.

ONNX can split a string but cannot join its words again. So each word is looked up as a random number, and a level is
known by their sum, weighted by position.
"""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

OPSET = 20  # the first that has StringSplit
_SPACES = "\t\n\r\u00a0\u202f\u3000 "
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_UNKNOWN = -1


def level_nodes(onnx: Any, levels: list[str], source: str, target: str) -> list[Any]:
    """From the vector of strings `source` to the vector `target`, in which a new level is `len(levels)`."""
    graph = _Nodes(onnx, target)
    exact = {level: place for place, level in enumerate(levels)}
    loose: dict[str, int] = {}
    for level, place in exact.items():
        for spelling in _spellings(level):
            loose.setdefault(spelling.encode().lower().decode(), place)
    # A first word that is always there keeps a blank string from giving a tensor of no columns.
    text = graph.add("StringConcat", graph.constant(np.array(["_ "], object)), source)
    # Only the C locale is on every machine. It lowers ASCII alone, and the spellings cover the other letters.
    lowered = graph.add("StringNormalizer", text, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    found = graph.place(text, exact, _UNKNOWN)
    is_unknown = graph.add("Equal", found, graph.constant(_UNKNOWN))
    chosen = graph.add("Where", is_unknown, graph.place(lowered, loose, len(levels)), found)
    return [*graph.nodes, onnx.helper.make_node("Identity", [chosen], [target])]


def _spellings(level: str) -> Iterator[str]:
    digits = level.removesuffix(".0")
    if digits.isdigit():
        bare = digits.lstrip("0") or "0"
        yield from (bare.zfill(width) + end for width in range(1, len(digits) + 5) for end in ("", ".0"))
    for cased in (level, level.lower(), level.upper(), level.title(), level.capitalize(), level.casefold()):
        for form in (cased, unicodedata.normalize("NFD", cased), cased.translate(_FULL_WIDTH)):
            yield from (form.removesuffix(".") + end for end in ("", ".")) if form.strip(".") else [form]


class _Nodes:
    def __init__(self, onnx: Any, prefix: str) -> None:
        self._onnx = onnx
        self._prefix = prefix
        self.nodes: list[Any] = []

    def add(self, operator: str, *inputs: str, n_outputs: int = 1, **attributes: Any) -> str:
        """It gives the name of the node's first output."""
        outputs = [f"{self._prefix}/{len(self.nodes)}.{number}" for number in range(n_outputs)]
        self.nodes.append(self._onnx.helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    def constant(self, value: object) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        return self.add("Constant", value=self._onnx.numpy_helper.from_array(array))

    def place(self, text: str, places: dict[str, int], default: int) -> str:
        rng = np.random.default_rng(0)
        phrases = [["_", *level.split()] for level in places]
        words = sorted({word for phrase in phrases for word in phrase})
        # Sums stay whole in float64 for up to 500 words, and two agree by chance less than once in 1e12.
        unknown, *drawn = (1 + rng.choice(1 << 24, 1 + len(words), replace=False)).tolist()
        numbers = dict(zip(words, drawn, strict=True)) | {"": 0}
        weights = rng.integers(1, 1 << 20, 2 + max(map(len, phrases)))
        sums = [sum(numbers[word] * int(weights[k]) for k, word in enumerate(phrase, 1)) for phrase in phrases]

        for space in _SPACES:
            text = self.add("Flatten", self.add("StringSplit", text, delimiter=space, n_outputs=2), axis=1)
        found = self._look_up(text, "keys_strings", numbers, unknown)
        positions = self.add("CumSum", self.add("Sign", found), self.constant(1))
        limited = self.add("Min", positions, self.constant(len(weights) - 1))
        terms = self.add("Mul", found, self.add("Gather", self.constant(weights), limited))
        total = self.add("ReduceSum", terms, self.constant([1]), keepdims=0)
        return self._look_up(total, "keys_int64s", dict(zip(sums, places.values(), strict=True)), default)

    def _look_up(self, keys: str, kind: str, table: dict[Any, int], default: int) -> str:
        attributes: dict[str, Any] = {kind: list(table), "values_int64s": list(table.values())}
        return self.add("LabelEncoder", keys, domain="ai.onnx.ml", default_int64=default, **attributes)
