"""Draw the manual's pictures again: python scripts/draw_pictures.py [PAGE...]

It runs each page's Python blocks, and keeps the figures that they save under a name that the page shows.
"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"
matplotlib.rcParams["savefig.dpi"] = 110

for page in sys.argv[1:] or ["tutorial", "pricing"]:
    text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)), {})
        for name in re.findall(r"\(pictures/(.+?)\)", text):
            with Image.open(name) as picture:
                picture.convert("RGB").quantize(128).save(DOCS / "pictures" / name, optimize=True)
