"""The manual's Python examples run and print what their comments say, and its links hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def show(stated, *values):
    """Print, and hold the numbers to those that the page states."""
    print(*values)
    got, wanted = (re.findall(NUMBER, text) for text in (" ".join(map(str, values)), stated))
    assert [*map(float, got)] == pytest.approx([*map(float, wanted)], rel=0.05)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run_and_print(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {"__name__": "__main__", "show": show}
    for code in examples(page):
        if "stable_baselines3" not in code:  # an optional install
            code = re.sub(
                r"^print\((.*)\)  # about (.*)", r"show('\2', \1)", code, flags=re.MULTILINE
            )
            exec(compile(code, page.name, "exec"), names)
    printed = capsys.readouterr().out
    assert printed and not re.search(r"\bnan\b", printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
