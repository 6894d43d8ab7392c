"""The manual's examples run at a small size and print what it says, and its links hold."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

from jaxran.cli.main import COMMANDS
from scripts import check_manual as manual
from scripts.check_manual import PAGES, blocks


def pages_with(kind):
    return [name for name, page in PAGES.items() if any(x.kind == kind for x in blocks(page))]


def arguments(command):
    """What the shell passes to `jaxran`, or nothing if the command is another program's."""
    found = re.match(r"(?:\w+=\S+ )*jaxran ([^>|&]*)", command.replace("\\\n", " "))
    return shlex.split(found[1], comments=True) if found else []


@pytest.fixture
def folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.furnish(tmp_path, name)


@pytest.mark.parametrize("name", pages_with("python"))
def test_examples_run_and_print(name, folder):
    names, printed = {}, ""
    for block in blocks(PAGES[name]):
        if block.kind == "python" and not block.why_skipped(block.code):
            output = manual.run_python(block.code, names)
            assert not manual.unprinted(block.listing, output)
            printed += output
    assert printed


def test_every_command_parses(jaxran_cli, monkeypatch):
    for command in COMMANDS:
        module = importlib.import_module(f"jaxran.cli.{command.replace(' ', '_')}")
        monkeypatch.setattr(module, "run", lambda args: 0)
    steps = [step for page in PAGES.values() for block in blocks(page) for step in block.steps()]
    commands = {tuple(arguments(step)) for step in steps} - {()}
    assert len(commands) > len(COMMANDS)
    for words in sorted(commands):
        assert jaxran_cli(*words)[0] == 0, words


@pytest.mark.parametrize("name", ["first"])
def test_the_first_tutorial_runs_small(name, folder, jaxran_cli):
    for block in blocks(PAGES[name]):
        for step in block.steps():
            small = re.sub(r"\b(cells|slots)( = | )\d+", r"\1\g<2>20", step)
            if block.kind == "file":
                Path(block.file).write_text(small)
            else:
                code, _, errors = jaxran_cli(*arguments(small))
                assert code == 0, errors
    assert all([*Path("results", run).rglob("*.png")] for run in ("cell", "load"))


def test_the_check_fails_a_wrong_value_or_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def passes(text):
        Path("page.md").write_text(text)
        return all(manual.check_block(block, {}, None) for block in blocks(Path("page.md")))

    page = "Save this as `a`.\n```toml\nloss 1.02e-3 of 1,000\n```\n```sh\ncat \\\n  a\n```\n"
    assert passes(page + "```text\n...\nloss  1e-3 of 1000\n```")
    assert not passes(page + "```text\nloss 1e-4 of 1000\n```")
    assert not passes(page + "```text\nrate 1e-3 of 1000\n```")
    assert not passes("```sh\nfalse\ntrue\n```")
    assert passes("```python\nprint(12.3)  # about 12\n```")
    assert not passes("```python\nprint(13)  # about 12\n```")


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
