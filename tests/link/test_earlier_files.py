"""What was stored on the ideal link stays on it."""

import pytest

import jaxran
from jaxran import radio
from jaxran.cli.simulate import Args
from jaxran.run.identity import identify


@pytest.mark.parametrize(
    ("version", "more", "is_ideal", "is_told"),
    [
        (2, "", True, True),
        (1, "", True, True),
        (2, "ideal = false", False, False),
        (3, "", False, False),
    ],
)
def test_an_earlier_file_opens_on_the_ideal_link(
    tmp_path, capsys, version, more, is_ideal, is_told
):
    path = tmp_path / "cell.toml"
    path.write_text(f'format_version = {version}\n[phy]\nmodel = "nr"\n{more}')
    assert Args(file=path).load()[0].phy.ideal == is_ideal
    assert capsys.readouterr().out.count("opens on the ideal NR link") == is_told


def test_an_earlier_file_keeps_a_frame_that_could_not_be_deployed(tmp_path):
    path = tmp_path / "cell.toml"
    path.write_text('format_version = 2\n[phy]\nmodel = "nr"\ntdd_pattern = "DDDU"')
    with pytest.warns(UserWarning, match="ideal NR link"):
        assert jaxran.load(path).scenario.phy.tdd_pattern == "DDDU"


def test_an_earlier_sweep_with_no_cell_has_no_link(tmp_path):
    path = tmp_path / "sweep.toml"
    path.write_text(
        'format_version = 1\ntask = "queue analyze"\nchannels = 1\n[axes]\narrival_rate = [0.1]'
    )
    assert jaxran.run_sweep(path)["loss"].size == 1


def test_a_run_that_names_no_link_was_on_the_ideal_one():
    ideal, real = (identify({"phy": radio.Nr(ideal=each)}) for each in (True, False))
    assert not any("ideal" in name or "nack" in name for name in ideal.values)
    assert real.changes(ideal.values) == "phy.ideal = True rather than False"
    assert ideal.changes(real.values)
