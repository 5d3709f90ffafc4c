import re
import shlex
from pathlib import Path

import pytest
import typer.main

from tailwise._cli.app import app
from tailwise._methods import names
from tailwise._methods.recipe import SHORTHANDS
from tailwise._methods.registry import PARTS
from tailwise._training.schedule import EFFORT_PRESETS

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_runs(page, run, monkeypatch):
    monkeypatch.setitem(EFFORT_PRESETS, "medium", EFFORT_PRESETS["low"])
    namespace, commands = {}, typer.main.get_command(app).commands
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
            continue
        for words in (shlex.split(line, comments=True) for line in code.splitlines() if line.startswith("tailwise ")):
            assert {word for word in words if word.startswith("--")} <= {
                flag for own in commands[words[1]].params for flag in own.opts
            }
            for part in names.split(words[words.index("--method") + 1], "+") if "--method" in words else ():
                assert part in SHORTHANDS or names.parse(part)
            if language == "bash":
                status, _, error = run(*words[1:])
                assert status == 0, error


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)


def test_every_part_is_documented():
    text = (ROOT / "docs" / "methods.md").read_text(encoding="utf-8")
    assert [name for name in [*PARTS, *SHORTHANDS] if f"`{name}`" not in text] == []
