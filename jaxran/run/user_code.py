"""A user's own schedulers and models: loading one by `module:name`, and the source behind it."""

import ast
import importlib
import importlib.machinery
import importlib.util
import os
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxran.errors import InputError


def load(what: str, address: str) -> Any:
    """The callable at `module:name`, which is looked for in the current folder too."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    try:
        found = pkgutil.resolve_name(address.replace(".py:", ":"))
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f"{what} {address!r} cannot be loaded: {error}") from error
    if not callable(found):
        raise InputError(f"{what} {address!r} is not callable")
    return found


def sources(module: str) -> list[str]:
    """The code of a module and of the user's modules that it imports, without comments or layout.

    Installed libraries are left out, apart from the module's own package.
    """
    package = module.partition(".")[0]
    found: dict[str, str | None] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in found:
            continue
        found[name] = None
        top = name.partition(".")[0]
        if (top == package or not _is_library(top)) and (path := file_of(name)):
            try:
                tree = ast.parse(path.read_bytes())
            except (SyntaxError, ValueError):  # an import that is never reached
                continue
            found[name] = ast.unparse(tree)
            waiting += _imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])
    return [code for _, code in sorted(found.items()) if code is not None]


def is_users(module: str) -> bool:
    """Whether a module is neither jaxran's, nor Python's, nor of the libraries that jaxran uses."""
    top = module.partition(".")[0]
    return top not in {"jaxran", "jax", "jaxlib", "flax", "optax", "numpy", "scipy"} and not (
        top in sys.stdlib_module_names and top != "__main__"
    )


def _is_library(package: str) -> bool:
    if not is_users(package):
        return True
    homes = [sysconfig.get_path("purelib"), *site.getsitepackages(), site.getusersitepackages()]
    path = file_of(package)
    return path is not None and any(map(path.is_relative_to, homes))


def file_of(name: str) -> Path | None:
    """The source file of a module, if it has one. Nothing is imported to find it."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        origin = getattr(_spec_of(name), "origin", None)
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


def _spec_of(name: str) -> importlib.machinery.ModuleSpec | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent, _, last = name.rpartition(".")
    if not parent:
        return importlib.util.find_spec(name) if name else None
    folders = getattr(_spec_of(parent), "submodule_search_locations", None)
    return importlib.machinery.PathFinder.find_spec(last, list(folders)) if folders else None


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.rsplit(".", node.level - 1)[:1] if node.level else []
            base = ".".join(filter(None, [*parents, node.module]))
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
