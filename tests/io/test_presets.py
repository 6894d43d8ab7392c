import shutil
from pathlib import Path

import pytest

import jaxran
from jaxran import InputError, Scenario, SliceConfig, schedulers
from jaxran.io import presets

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_file_loads_with_its_schedulers_or_the_defaults(tmp_path):
    (path := tmp_path / "cell.toml").write_text(
        '[scenario]\nblocks = 24\n[slices]\nurllc_blocks = 4\n[schedulers]\nurllc = "slack_first"\n'
    )
    config = SliceConfig(embb_blocks=16, shared_blocks=4, urllc_blocks=4)
    expected = Scenario(blocks=24), config, schedulers.guarantee, schedulers.slack_first
    assert jaxran.load(str(path)) == expected


def test_a_copy_of_a_preset_is_that_preset(tmp_path):
    copy = jaxran.load(shutil.copy(presets.path_of("factory"), tmp_path))
    assert copy == jaxran.preset("factory") and copy.urllc == schedulers.earliest_deadline


def test_paths_start_at_the_files_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert isinstance(jaxran.load(EXAMPLES / "drive.toml").scenario.channel, jaxran.radio.Trace)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "cell.toml: No such file"),
        ("[slices]\nembb_blocks = 13", "blocks"),
        ('[schedulers]\nembb = "round_robbin"', "did you mean 'round_robin'"),
    ],
)
def test_a_bad_file_is_refused_by_cause(text, said, tmp_path):
    if text:
        (tmp_path / "cell.toml").write_text(text)
    with pytest.raises(InputError, match=said):
        jaxran.load(tmp_path / "cell.toml")
