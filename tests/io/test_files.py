import csv

import pytest

from jaxran import InputError, Scenario, SliceConfig
from jaxran.io import files, scenario_file
from jaxran.report.figures import figure

TEXT = "# café\n[scenario]\npower_w = 2\n\n[slices]\nembb_power_share = 0.5\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_notepad_reads_as_any_other(tmp_path, encoding):
    path = tmp_path / "scenario.toml"
    path.write_text(TEXT, encoding, newline="\r\n")
    expected = (Scenario(power_w=2), SliceConfig(embb_power_share=0.5))
    assert scenario_file.build(scenario_file.read_toml(path)) == expected


def test_a_written_scenario_reads_back(tmp_path):
    settings = (Scenario.paper(block_error=1e-9, blocks=20), SliceConfig(shared_blocks=7))
    files.write_text(tmp_path / "s.toml", scenario_file.to_toml(*settings))
    assert scenario_file.build(scenario_file.read_toml(tmp_path / "s.toml")) == settings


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
