"""Draw the manual's pictures again: python scripts/draw_pictures.py [PAGE...]

It runs each page's Python blocks, and keeps the figures that they save under a name that the page shows. A report's
picture is a screenshot, which needs Chromium.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parents[1] / "docs"
matplotlib.rcParams["savefig.dpi"] = 110


def screenshot(report: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1000, "height": 700})
        tab.goto(report.resolve().as_uri())
        tab.screenshot(path=report.with_suffix(".png"))


for page in sys.argv[1:] or ["tutorial", "pricing"]:
    text = (DOCS / f"{page}.md").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)), {})
        for report in Path().glob("*.html"):
            screenshot(report)
        for name in re.findall(r"\(pictures/(.+?)\)", text):
            with Image.open(name) as picture:
                picture.convert("RGB").quantize(128).save(DOCS / "pictures" / name, optimize=True)
