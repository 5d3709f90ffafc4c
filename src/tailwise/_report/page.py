"""One HTML file, with its pictures inside it."""

import base64
import io
import tomllib
import warnings
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from tailwise._utils import replacing

Card = dict[str, str]
_CAPTIONS = tomllib.loads(files(__package__).joinpath("captions.toml").read_text(encoding="utf-8"))


def card(key: str, draw: Callable[[], Figure], /, **words: Any) -> Card:
    """`words` fill in the title and the caption. The plot's text stays text, for the browser to draw in any script."""
    svg = io.BytesIO()
    style = ["default", {"svg.fonttype": "none", "svg.hashsalt": "0"}]
    with warnings.catch_warnings(), matplotlib.style.context(style):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        draw().savefig(svg, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return {part: text.format(**words) for part, text in _CAPTIONS[key].items()} | {"source": source}


def write_page(path: Path, **content: object) -> None:
    loader = jinja2.PackageLoader(__package__, ".")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    with replacing(path) as temporary:
        page = template.render(content, version=version("tailwise"))
        temporary.write_text(page, encoding="utf-8", errors="replace")
