"""Imports point down the table in docs/layout.md."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ROWS = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/layout.md").read_text("utf-8"), re.MULTILINE)
LEVEL = {name: level for level, row in enumerate(ROWS) for name in re.findall(r"`(\w+)", row)}
SOURCES = [path for path in sorted((ROOT / "jaxran").rglob("*.py")) if path.stem != "__main__"]
SOURCES.remove(ROOT / "jaxran/__init__.py")


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_of(path): path for path in SOURCES}


def imported(path):
    """The package's modules that a module imports, also for types alone or inside a function."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield from {whole if whole in MODULES else node.module} & set(MODULES)


@pytest.mark.parametrize("part", LEVEL)
def test_a_part_imports_only_from_below(part):
    own = [path for path in SOURCES if Path(path.relative_to(ROOT).parts[1]).stem == part]
    assert own
    for path in own:
        above = {name for name in imported(path) if LEVEL[name.split(".")[1]] < LEVEL[part]}
        assert not above, path


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({name: [*imported(path)] for name, path in MODULES.items()})
    assert set(order.static_order()) == set(MODULES)


def test_the_table_has_every_part():
    assert {Path(path.relative_to(ROOT).parts[1]).stem for path in SOURCES} == set(LEVEL)


def test_no_private_part_of_another_library_is_used():
    for path in SOURCES:
        assert not re.search(
            r"\._src\b|jax\.interpreters|f_locals|currentframe", path.read_text("utf-8")
        ), path
