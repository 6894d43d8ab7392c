import csv

import pytest

from jaxran import InputError, Scenario, SliceConfig
from jaxran.io import files, scenario_file
from jaxran.report.figures import figure

TEXT = "# café\n[scenario]\npower_w = 2\n\n[slices]\nembb_power_share = 0.5\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_from_notepad_reads_as_any_other(tmp_path, encoding):
    path = tmp_path / "scenario.toml"
    path.write_text(TEXT, encoding, newline="\r\n")
    expected = (Scenario(power_w=2), SliceConfig(embb_power_share=0.5).fitted(Scenario()))
    assert scenario_file.build(scenario_file.read_toml(path)) == expected


def test_a_written_scenario_reads_back(tmp_path):
    scenario, config = (Scenario.paper(block_error=1e-9, blocks=20), SliceConfig(shared_blocks=7))
    files.write_text(tmp_path / "s.toml", scenario_file.to_toml(scenario, config))
    assert scenario_file.build(scenario_file.read_toml(tmp_path / "s.toml")) == (
        scenario,
        config.fitted(scenario),
    )


def test_the_default_split_follows_the_band():
    _, config = scenario_file.build({"scenario": {"blocks": 6}})
    assert (config.embb_blocks, config.shared_blocks, config.urllc_blocks) == (4, 1, 1)


def test_a_huge_file_is_refused(tmp_path):
    (tmp_path / "s.toml").write_text("#" * 1_000_001)
    with pytest.raises(InputError, match="limit"):
        scenario_file.read_toml(tmp_path / "s.toml")


def test_text_stays_text(tmp_path):
    files.write_csv(tmp_path / "t.csv", {"=name": ["=1+1", "plain"], "x": [-1, 2]})
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows == [["'=name", "x"], ["'=1+1", "-1"], ["plain", "2"]]
    with figure(tmp_path / "t.png") as (axes,):
        axes.set(title="$x_$", yscale="log")
    assert not axes.title.get_parse_math()
    assert not any("$" in label.get_text() for label in axes.get_yticklabels())


def slices(*counts):
    names = ("embb_blocks", "shared_blocks", "urllc_blocks")
    return {
        "slices": {n: count for n, count in zip(names, counts, strict=True) if count is not None}
    }


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ((None, None, None), (None, 20, None), (80, 20, 20)),
        ((6, 0, 6), (None, None, None), (60, 0, 60)),
        ((4, 4, 4), (None, 20, None), (50, 20, 50)),
        ((0, 12, 0), (None, 20, None), (80, 20, 20)),
        ((4, 2, 2), (None, None, None), (4, 2, 2)),  # these left blocks idle already
        ((8, 2, 2), (8, 2, 2), (8, 2, 2)),
    ],
)
def test_counts_fill_a_band_that_a_later_layer_widens(first, later, expected):
    _, config = scenario_file.build(slices(*first), slices(*later) | {"scenario": {"blocks": 120}})
    assert (config.embb_blocks, config.shared_blocks, config.urllc_blocks) == expected


def test_settings_with_no_effect_are_named_unless_they_are_defaults():
    tables = {"scenario": {"noise_figure_db": 30, "urllc_users": 0}, "traffic": {"model": "bursts"}}
    named = scenario_file.without_effect(*scenario_file.build(tables, paper=True))
    assert named.keys() == {"noise_figure_db", "traffic"}
