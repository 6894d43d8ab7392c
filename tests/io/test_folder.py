"""Who may write in an output folder, and what --overwrite removes."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import warnings
from pathlib import Path

import jax
import pytest

import jaxran
from jaxran.io import files, scenario_file
from jaxran.io.folder import LOCK, RECORD, owned
from jaxran.run import store
from jaxran.run.training import Trainer

RELEASE = Path(__file__).parents[1] / "fixtures/0.1.0"


def names(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in paths} - {LOCK, RECORD}


def write(folder, *written, **options):
    with owned(folder, written, **options):
        for name in written:
            files.write_text(folder / name, "jaxran's")


def test_a_second_run_is_refused_until_the_first_ends(tmp_path, jaxran_cli):
    with owned(tmp_path, []):
        code, _, error = jaxran_cli("simulate", "--out", tmp_path, "--overwrite")
    assert code == 2 and "in use by another run" in error
    write(tmp_path, "a.csv")
    assert names(tmp_path) == {"a.csv"}


def test_overwrite_removes_what_jaxran_wrote_and_nothing_else(tmp_path):
    write(tmp_path, "old.csv", "plots/old.png")
    (tmp_path / "plots/mine.png").write_text("mine")
    with pytest.raises(KeyboardInterrupt), owned(tmp_path, ["new.csv"], overwrite=True):
        raise KeyboardInterrupt
    assert names(tmp_path) == {"old.csv", "plots/old.png", "plots/mine.png"}
    write(tmp_path, "new.csv", overwrite=True)
    assert names(tmp_path) == {"new.csv", "plots/mine.png"}

    with owned(tmp_path, [], overwrite=True), pytest.raises(jaxran.InputError, match="not write"):
        files.write_text(tmp_path / "plots/mine.png", "jaxran's")
    assert (tmp_path / "plots/mine.png").read_text() == "mine"


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_of_overwriting_leaves_one_whole_set(tmp_path, monkeypatch):
    sets = {
        "old": ("a.csv", "plots/old.png", "summary.json"),
        "new": ("a.csv", "b.csv", "plots/new.png", "summary.json"),
    }

    def save(folder, which):
        with owned(folder, sets[which], overwrite=True):
            for name in sets[which]:
                files.write_text(folder / name, which)

    def shown(folder):
        visible = {name for name in names(folder) if name[0] != "." and name != "mine.txt"}
        (which,) = {(folder / name).read_text() for name in visible} or {"new"}
        return which, visible == set(sets[which])

    def mortal(change, steps):
        def changed(*args, **options):
            if next(steps) >= last:  # the dead clean nothing up
                raise Killed
            return change(*args, **options)

        return changed

    seen = []
    for last in itertools.count():
        save(folder := tmp_path / str(last), "old")
        (folder / "mine.txt").touch()
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            steps = itertools.count()
            for change in ("replace", "rmdir"):
                patch.setattr(os, change, mortal(getattr(os, change), steps))
            save(folder, "new")
            break
        which, is_whole = shown(folder)
        assert is_whole == (folder / "summary.json").exists()
        with pytest.raises(jaxran.InputError, match="not empty"):
            write(folder, "c.csv")
        assert shown(folder)[1] and (folder / "mine.txt").exists()
        seen.append(shown(folder)[0])
        assert seen[-1] == which or not is_whole
    assert seen[:4] == ["old"] * 4 and seen[-1] == "new"
    assert names(folder) == {*sets["new"], "mine.txt"}


def test_a_folder_is_locked_on_a_mount_without_flock(tmp_path, monkeypatch):
    def flock(*args):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    with warnings.catch_warnings(action="ignore"):
        with owned(tmp_path, []), pytest.raises(jaxran.InputError, match="in use"):
            write(tmp_path, "a.csv")
        write(tmp_path, "a.csv")
    assert names(tmp_path) == {"a.csv"}


def test_a_record_cannot_name_a_file_outside_its_folder(tmp_path):
    (tmp_path / "mine.txt").touch()
    write(tmp_path / "out", "a.csv")
    with (tmp_path / "out" / RECORD).open("a") as record:
        record.write(f"../mine.txt\n{tmp_path / 'mine.txt'}\n")
    write(tmp_path / "out", "b.csv", overwrite=True)
    assert names(tmp_path) - {f"out/{LOCK}", f"out/{RECORD}"} == {"mine.txt", "out/b.csv"}


@pytest.mark.parametrize("release", ["sweep", "ppo"])
def test_overwrite_knows_the_files_of_the_release_that_kept_no_record(tmp_path, release):
    folder = shutil.copytree(RELEASE / release, tmp_path / "out")
    (folder / "plots").mkdir()
    (folder / "plots/mine.png").touch()
    if release == "sweep":
        (folder / "plots/embb_ssr.png").touch()
    write(folder, "new.csv", overwrite=True)
    assert names(folder) == {"new.csv", "plots/mine.png"}


@pytest.mark.parametrize("by_jaxran", [False, True])
@pytest.mark.parametrize("command", ["simulate", "plan"])
def test_an_input_is_never_written_over(jaxran_cli, tmp_path, command, by_jaxran):
    if by_jaxran:
        write(tmp_path, "scenario.toml")
    (path := tmp_path / "scenario.toml").write_text("[scenario]\npower_w = 2\n")
    code, _, error = jaxran_cli(command, path, "--power-w", 7, "--out", tmp_path, "--overwrite")
    assert code == 2 and "is an input" in error
    assert path.read_text() == "[scenario]\npower_w = 2\n"


def test_a_saved_scenario_follows_its_project_to_another_place(tmp_path):
    (tmp_path / "first/out").mkdir(parents=True)
    (tmp_path / "first/log.csv").write_text("time_s,snr_db\n0,1\n1,2\n")
    cell = scenario_file.build(
        {"channel": {"model": "trace", "files": f"{tmp_path}/first/log.csv"}}
    )
    text = scenario_file.to_toml(*cell, tmp_path / "first/out")
    (tmp_path / "first/out/scenario.toml").write_text(text)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    (tmp_path / "copy/log.csv").write_text("time_s,snr_db\n0,8\n1,9\n")
    scenario, _ = scenario_file.build(scenario_file.read_toml(tmp_path / "copy/out/scenario.toml"))
    assert scenario.channel.snr_db.tolist() == [8, 9]


def counting(stop_at=None, **settings):
    def save(path, state, notes):
        store.save(path, "count", state["count"], notes)
        if state["count"] == stop_at:
            raise KeyboardInterrupt

    def step(state):
        key, draw = jax.random.split(state["key"])
        return {"key": key, "count": state["count"] + 1}, {"draw": jax.random.uniform(draw)}

    return Trainer(lambda key: {"key": key, "count": 0}, step, 5, save, settings)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_a_stopped_training_says_how_far_it_got_and_resumes_only_as_itself(tmp_path, impl):
    key = jax.random.key(0, impl=impl)
    with pytest.raises(KeyboardInterrupt):
        jaxran.train_in_folder(counting(2, rate=1), key, tmp_path, checkpoint_s=0)
    assert store.read_settings(tmp_path / "weights.safetensors", "count") == {"steps_done": 2}
    with pytest.raises(jaxran.InputError, match="rate = 1 rather than 2"):
        jaxran.train_in_folder(counting(rate=2), key, tmp_path)
    _, curve = jaxran.train_in_folder(counting(rate=1), key, tmp_path)
    assert curve["draw"].tolist() == counting().run(key)[1]["draw"].tolist()


def test_old_weights_stay_until_the_training_that_replaces_them_ends(tmp_path):
    def saved():
        return store.read_settings(tmp_path / "weights.safetensors", "count")

    key = jax.random.key(0)
    jaxran.train_in_folder(counting(rate=1), key, tmp_path, {"note": "old"})
    new = key, tmp_path, {"note": "new"}
    with pytest.raises(KeyboardInterrupt):
        jaxran.train_in_folder(counting(2, rate=2), *new, overwrite=True, checkpoint_s=0)
    assert saved() == {"note": "old", "steps_done": 5}
    # It would stop again if it passed its first step, so it must have resumed.
    jaxran.train_in_folder(counting(1, rate=2), *new, checkpoint_s=0)
    assert saved() == {"note": "new", "steps_done": 5} and len(names(tmp_path)) == 4


def test_old_results_stay_until_the_sweep_that_replaces_them_ends(tmp_path):
    def sweep(*rates):
        return {"task": "queue analyze", "channels": 2, "axes": {"arrival_rate": list(rates)}}

    def stop(points):
        if points:
            raise KeyboardInterrupt

    folder = shutil.copytree(RELEASE / "sweep", tmp_path / "out")
    old = {name: (folder / name).read_bytes() for name in names(folder)}
    with pytest.raises(KeyboardInterrupt):
        jaxran.run_sweep(sweep(0.1, 0.2), folder, overwrite=True, progress=stop)
    assert all((folder / name).read_bytes() == old[name] for name in old)
    assert jaxran.run_sweep(sweep(0.1, 0.2), folder).resumed > 0
    assert all((folder / name).read_bytes() != old.get(name) for name in names(folder))
    assert jaxran.run_sweep(sweep(0.1, 0.2), folder).resumed == 2
    assert not (folder / ".jaxran-new").exists()


@pytest.mark.parametrize("changed", ["log.csv", "w.safetensors"])
def test_a_training_is_refused_after_a_file_that_it_names_changes(
    jaxran_cli, tmp_path, monkeypatch, changed
):
    from jaxran.cli import training
    from jaxran.schedulers.attention import Attention

    def cheap(*args, make=training.scheduler_trainer, **options):
        return counting(**make(*args, **options).settings)

    monkeypatch.setattr(training, "scheduler_trainer", cheap)
    monkeypatch.setattr("jaxran.training.plot_curve", lambda *args: None)
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("time_s,snr_db\n0,1\n1,2\n")
    shutil.copy(RELEASE / "urllc/weights.safetensors", "w.safetensors")
    command = ("train", "embb", "--trace", "log.csv", "--urllc", "w.safetensors", "--json")
    assert json.loads(jaxran_cli(*command)[1])["steps"] == 5 and jaxran_cli(*command)[0] == 0
    if changed == "log.csv":
        Path(changed).write_text("time_s,snr_db\n0,1\n1,3\n")
    else:
        jax.tree.map(lambda leaf: leaf + 1, Attention.load("urllc", changed)).save(changed)
    code, _, error = jaxran_cli(*command)
    assert code == 2 and ("snr_db" if changed == "log.csv" else "another urllc") in error
