import dataclasses
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import jaxran
from eval.papers import algorithm_1, claims, page, zhang_runs
from eval.papers.__main__ import chosen
from eval.papers.claims import Verdict, Whose
from eval.papers.reproduce import reproduce
from eval.papers.study import TINY, Sizes, Study
from jaxran import InputError
from jaxran.run.intervals import Interval

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A whole study from its stored samples, since measuring them compiles for minutes."""
    folder = tmp_path_factory.mktemp("papers")
    with Study(folder, TINY) as study:
        shutil.unpack_archive(FIXTURES / "papers-samples.tar.gz", folder, filter="data")
        (folder / "samples" / "grid.csv").unlink()
        reproduce(study, chosen(()))
    return study


@pytest.mark.slow
def test_a_search_is_scored_by_the_weights_of_one_iteration(tmp_path):
    with Study(tmp_path, TINY) as study:
        found = zhang_runs.search(study, 1, "random")
    top = 1 + 0.9 * np.exp(-0.1)  # offer nothing: a drop then follows every arrival
    np.testing.assert_allclose(found["objective"] + found["gap"], top, rtol=1e-9)
    assert (found["gap"] >= found["gap_by_state"]).all() and found["gap_by_state"].min() > 0
    assert (found["gap"] > found["gap_by_state"]).any()


def test_algorithm_1_settles_on_each_trials_best_config():
    configs = jaxran.config_grid()
    liked = np.array([[0.25], [0.75]])
    results = {
        "embb_throughput_mbps": 60.0 * (configs.embb_power_share == liked)
        + 5 * configs.embb_blocks,
        "embb_ssr": np.ones((2, 216)),
        "urllc_ssr": np.full((2, 216), 0.9),
        "urllc_arrived": np.ones((2, 216)),
    }
    tables = algorithm_1.Table.of(results, 1, jaxran.Reward.paper())
    actions = algorithm_1.converged(jax.random.split(jax.random.key(0), 2), tables, 2000)[:, 0]
    np.testing.assert_allclose(tables.reward[[0, 1], actions], 0.6 + 0.4 - 5 * 0.09, rtol=1e-5)


def test_every_claim_that_fails_names_its_cause(study):
    rows = (study.folder / "claims.md").read_text().splitlines()
    failed = [row for row in rows if "**does not hold**" in row]
    causes = "|".join(whose.value.capitalize() for whose in Whose)
    assert failed and all(re.search(rf"\*\*({causes})\.\*\* \w", row) for row in failed)


def test_experiments_run_only_on_a_failure_and_stop_at_the_first_that_explains_it():
    fails, holds = (claims.above(claims.exact(value)) for value in (-1, 2))
    tries = [
        claims.Experiment(Whose.OURS, "more steps", lambda: fails),
        claims.Experiment(Whose.READING, "other noise", lambda: holds),
        claims.Experiment(Whose.CHANNEL, "no shadowing", pytest.fail),
    ]
    assert str(claims.by_experiment(fails, tries)) == (
        "**A reading.** With other noise: +2. Not with more steps."
    )
    assert str(claims.by_experiment(fails, tries[:1])) == "**Unknown.** With more steps: -1."
    assert not claims.by_experiment(holds, tries[2:]).evidence


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_study_of_an_earlier_format_opens_as_it_is(release, tmp_path, capsys):
    folder = shutil.copytree(FIXTURES / release / "papers", tmp_path / "old")
    (folder / "zhang-3.png").touch()  # the fixtures leave most pictures out
    before = (folder / "zhang-3.csv").read_bytes()
    with Study(folder, Sizes()) as old:
        reproduce(old, ["zhang-3"])
        with pytest.raises(InputError, match=f"jaxran {release} that lacks zhang-4"):
            reproduce(old, ["zhang-4"])
    assert "zhang-3.png" in capsys.readouterr().out
    assert (folder / "zhang-3.csv").read_bytes() == before


def test_every_figure_is_drawn_beside_its_data(study):
    names = [f"setayesh-{n}" for n in range(6, 12)] + [f"zhang-{n}" for n in range(3, 18)]
    for name in names:
        points = pd.read_csv(study.folder / f"{name}.csv")
        assert np.isfinite(points[["x", "mean"]]).all(axis=None), name
        bounded = points.dropna(subset="low")
        assert len(bounded) and (bounded["low"] <= bounded["high"]).all(), name
        assert Image.open(study.folder / f"{name}.png").width > 500


def test_the_plotted_points_are_the_closed_form_and_the_samples_means(study):
    points = pd.read_csv(study.folder / "zhang-6.csv").set_index(["line", "x"])["mean"]
    # With 8 channels always offered, the queue is all but always empty: E[(A - 8)+] remains.
    excess = sum(
        (k - 8) * np.exp(-0.5) * 0.5**k / np.prod(np.arange(1.0, k + 1)) for k in range(9, 20)
    )
    assert points["B = 8, analysis", 1.0] == pytest.approx(excess, rel=1e-4)
    samples = pd.read_csv(study.folder / "samples" / "rp_printed-load-1.5-min-rate-10-users-4.csv")
    drawn = pd.read_csv(study.folder / "setayesh-7.csv").query("line == 'RP' and x == 10")
    expected = samples["embb_throughput_mbps"].mean()
    assert drawn["mean"].iloc[0] == pytest.approx(expected)


def test_a_second_run_measures_nothing_and_the_page_follows_the_saved_samples(study, tmp_path):
    grid = study.folder / "samples" / "grid.csv"
    before = (study.folder / "claims.md").read_text()
    assert not re.search(r"\bnan\b", before) and before.count(": **") > 60
    pd.read_csv(grid).assign(objective=-5.0).to_csv(grid, index=False)
    times = {path: path.stat().st_mtime_ns for path in (study.folder / "samples").iterdir()}
    with Study(study.folder, TINY) as again:
        after = page.write_in_manual(again, tmp_path).read_text()
    assert re.search(r"Random search does not: its gap \| above 0 \| -6.8", after)
    assert times == {path: path.stat().st_mtime_ns for path in times}
    assert all((tmp_path / link).exists() for link in re.findall(r"\]\((.*png)\)", after))


def test_a_folder_of_other_things_is_refused(tmp_path):
    def enter(folder, sizes):
        with Study(folder, sizes):
            pass

    with Study(tmp_path / "study", TINY), pytest.raises(InputError, match="in use"):
        enter(tmp_path / "study", TINY)
    with pytest.raises(InputError, match="seed = 0 rather than 1"):
        enter(tmp_path / "study", dataclasses.replace(TINY, seed=1))
    with pytest.raises(InputError, match="other files"):
        enter(tmp_path, TINY)


def test_figures_are_chosen_by_name_or_paper():
    assert chosen(("Zhang-7", "setayesh"))[:2] == ["zhang-7", "setayesh-6"]
    with pytest.raises(InputError, match="zhang-2"):
        chosen(("zhang-2",))


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.05, 0.15, Verdict.HOLDS),
        (0.01, 0.05, Verdict.DIRECTION),
        (0.2, 0.3, Verdict.DIRECTION),
        (-0.05, 0.15, Verdict.UNTESTED),
        (-0.05, 0.05, Verdict.FAILS),
        (-0.2, -0.1, Verdict.FAILS),
    ],
)
def test_verdicts_on_a_gain_of_a_tenth(low, high, verdict):
    assert claims.gains(Interval((low + high) / 2, low, high), 0.1).verdict == verdict


def test_verdicts_on_limits_and_on_several_parts():
    value = Interval(2, 1, 3)
    overs = [claims.above(value, limit) for limit in (0, 2, 4)]
    expected = [Verdict.HOLDS, Verdict.UNTESTED, Verdict.FAILS]
    assert [finding.verdict for finding in overs] == expected
    assert [claims.below(value, limit).verdict for limit in (4, 2, 0)] == expected
    assert claims.all_of(zip("ab", overs, strict=False)).verdict == Verdict.UNTESTED


def test_the_interval_of_a_relative_gain_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        theirs = rng.gamma(4, 10, 50)
        gain = claims.relative_gain(pd.Series(theirs + rng.normal(4, 6, 50)), pd.Series(theirs))
        covered += gain.low <= 0.1 <= gain.high
    assert 365 <= covered <= 392
