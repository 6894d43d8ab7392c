"""A run's identity follows every setting, every input's contents and the user's own code."""

import dataclasses
import functools
import importlib
import json
import pkgutil
import shutil
import sys

import numpy as np
import pytest

import jaxran
from jaxran.io.traces import load_trace
from jaxran.run import user_code
from jaxran.run.identity import identify
from jaxran.settings import Settings, number


def settings_classes():
    for module in pkgutil.walk_packages(jaxran.__path__, "jaxran."):
        is_optional = module.name.startswith(
            ("jaxran.gym", "jaxran.ric.spaces")
        )  # they need extras
        if not (is_optional or module.name.startswith(("jaxran.__main__", "jaxran.cli"))):
            importlib.import_module(module.name)
    found, waiting = set(), [Settings]
    while waiting:
        waiting += (subclasses := waiting.pop().__subclasses__())
        found.update(kind for kind in subclasses if kind.__module__.startswith("jaxran."))
    return sorted(found, key=repr)


def unchecked(kind, **changes):
    """One field at a time is changed, so the rules that tie fields together must not apply."""
    settings = object.__new__(kind)
    vars(settings).update({f.name: f.default for f in dataclasses.fields(kind)} | changes)
    return settings


def another(field):
    kind, default = field.metadata["kind"], field.default
    if kind == "choice":
        return next((each for each in field.metadata["options"] if each != default), "other")
    if kind in ("flag", "text", "series", "part"):
        return {"flag": not default, "text": "other", "series": np.ones(20), "part": max}[kind]
    return np.nextafter(default or 0, np.inf) if kind == "number" else (default or 0) + 1


@pytest.mark.parametrize("kind", settings_classes(), ids=lambda kind: kind.__name__)
def test_each_field_of_each_class_of_settings_changes_the_identity(kind):
    stored = json.loads(json.dumps(identify({"run": unchecked(kind)}).values))
    assert not identify({"run": unchecked(kind)}).changes(stored)
    for field in dataclasses.fields(kind):
        if field.metadata["kind"] != "label":
            changed = identify({"run": unchecked(kind, **{field.name: another(field)})})
            assert f"run.{field.name}" in changed.changes(stored)


def test_a_setting_that_a_record_lacks_counts_as_its_default():
    stored = identify({"scenario": jaxran.Scenario()}).values
    del stored["scenario.power_w"], stored["scenario.harm"]
    assert not identify({"scenario": jaxran.Scenario()}).changes(stored)
    other = jaxran.Scenario(power_w=2, harm=jaxran.radio.Convex())
    assert identify({"scenario": other}).changes(stored) == (
        "scenario.power_w = 1.0 rather than 2.0, scenario.harm = Linear rather than Convex"
    )


def test_a_trace_counts_by_its_rows_and_not_by_its_place(tmp_path):
    def identity(name, last_db):
        rows = "".join(f"{second},{second % 7}\n" for second in range(30))
        (tmp_path / name).write_text(f"time_s,snr_db\n{rows}30,{last_db}\n")
        return identify({"channel": load_trace(tmp_path / name)})

    stored = identity("a.csv", 5).values
    assert not identity("b.csv", 5).changes(stored)
    assert identity("a.csv", 6).changes(stored) == "another channel.snr_db"


def test_own_code_counts_with_what_it_imports_and_not_by_its_place(tmp_path, monkeypatch):
    def identity(folder):
        monkeypatch.chdir(tmp_path / folder)
        monkeypatch.setattr(sys, "path", [entry for entry in sys.path if "own_" not in entry])
        for name in ("own_rule", "own_constants"):
            sys.modules.pop(name, None)
        return identify({"embb": user_code.load("scheduler", "own_rule:rule")})

    (tmp_path / "own_a").mkdir()
    rule = "import jax\nfrom own_constants import SHARE\ndef rule(key, problem):\n  return SHARE\n"
    (tmp_path / "own_a/own_rule.py").write_text(rule)
    (tmp_path / "own_a/own_constants.py").write_text("SHARE = 0.5\n")
    shutil.copytree(tmp_path / "own_a", tmp_path / "own_b")
    stored = identity("own_a").values
    (tmp_path / "own_b/own_rule.py").write_text("# A comment changes nothing.\n" + rule)
    assert not identity("own_b").changes(stored)
    (tmp_path / "own_b/own_constants.py").write_text("SHARE = 0.75\n")
    assert identity("own_b").changes(stored) == "another embb"


def test_imports_within_a_package_are_followed_without_running_them(tmp_path, monkeypatch):
    (tmp_path / "own_package/deep").mkdir(parents=True)
    codes = {
        "__init__.py": "",
        "deep/rule.py": "def rule():\n    from ..later import value",
        "later.py": "raise SystemExit",
        "unused.py": "value = 1",
    }
    for name, code in codes.items():
        (tmp_path / "own_package" / name).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    assert user_code.sources("own_package.deep.rule") == [codes["deep/rule.py"], codes["later.py"]]


def test_closures_partials_and_objects_count_by_their_values():
    class Model(Settings):
        gain_db: float = number(0.0, doc="")

    @dataclasses.dataclass
    class Plain:
        share: float

    def closure(share):
        return lambda key, problem: share

    makers = (closure, Plain, lambda x: functools.partial(max, x), lambda x: Model(gain_db=x))
    for make in makers:
        stored = identify({"own": make(1.0)}).values
        assert not identify({"own": make(1.0)}).changes(stored)
        assert identify({"own": make(2.0)}).changes(stored)
