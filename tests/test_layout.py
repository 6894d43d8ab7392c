"""Imports point down the table in docs/layout.md."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ROWS = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/layout.md").read_text("utf-8"), re.MULTILINE)
LEVEL = {name: level for level, row in enumerate(ROWS) for name in re.findall(r"`(\w+)", row)}
SOURCES = [path for path in sorted((ROOT / "jaxran").rglob("*.py")) if path.stem != "__main__"]
SOURCES.remove(ROOT / "jaxran/__init__.py")


def imported(tree):
    """The parts of the package that a module imports when it runs."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxran"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from imported(node)


@pytest.mark.parametrize("part", LEVEL)
def test_a_part_imports_only_from_below(part):
    own = [path for path in SOURCES if Path(path.relative_to(ROOT).parts[1]).stem == part]
    assert own
    for path in own:
        above = {
            name
            for name in imported(ast.parse(path.read_text("utf-8")))
            if LEVEL[name] < LEVEL[part]
        }
        assert not above, path


def test_the_table_has_every_part():
    assert {Path(path.relative_to(ROOT).parts[1]).stem for path in SOURCES} == set(LEVEL)


def test_no_private_part_of_another_library_is_used():
    for path in SOURCES:
        assert not re.search(r"\._src\b|f_locals|currentframe", path.read_text("utf-8")), path
