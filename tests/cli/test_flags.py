"""A flag takes effect, is refused or is named. None is ignored in silence."""

import importlib

import pytest
import tyro

import jaxran
from jaxran import InputError, Scenario, radio


def parsed(command, words):
    markers = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    module = importlib.import_module(f"jaxran.cli.{command}")
    return tyro.cli(module.Args, args=words.split(), config=markers)


@pytest.mark.parametrize("blocks", [12, 13])
def test_blocks_that_contradict_the_carrier_are_refused(jaxran_cli, blocks):
    code, _, error = jaxran_cli("simulate", "--preset", "factory", "--blocks", blocks)
    assert code == 2 and f"blocks = {blocks} contradicts" in error
    with pytest.raises(InputError, match="contradicts"):
        Scenario(blocks=blocks, phy=radio.Nr(bandwidth_mhz=20))
    with pytest.raises(InputError, match="contradicts"):
        jaxran.preset("factory").scenario.replace(blocks=blocks)


@pytest.mark.parametrize(
    ("words", "blocks"),
    [
        ("--preset urban --phy shannon", 273 // 2),
        ("--preset urban --phy shannon --blocks 12", 12),
        ("--preset factory --bandwidth-mhz 20", 51 // 2),
        ("--preset paper --phy nr --bandwidth-mhz 20", 51 // 2),
        ("--preset paper --phy nr", 12),
    ],
)
def test_the_band_changes_only_when_asked(words, blocks):
    scenario, config = parsed("simulate", words).load()
    assert scenario.blocks == blocks
    assert config.embb_blocks + config.shared_blocks + config.urllc_blocks == blocks


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--phy nr --snr-threshold-db 5", "snr_threshold_db"),
        ("--phy nr --harm linear", "harm"),
        ("--paper --noise-figure-db 9", "noise_figure_db"),
        ("--urllc-target 0.9", "urllc_target"),
        ("--paper-reward --loss-target 1e-4", "loss_target"),
        ("--load-spread 2", "load_spread"),
        ("--load-spread 2 --load-change-probability 0.1 --phy nr", None),
    ],
)
def test_a_flag_with_no_effect_is_named_even_at_its_default(words, named, capsys):
    parsed("evaluate_policies", words).env()
    notes = capsys.readouterr().out.splitlines()
    assert [note.partition(" has no effect")[0] for note in notes] == [named] * bool(named)


def test_a_format_for_plots_that_are_not_saved_is_named(capsys):
    args = parsed("simulate", "--plot-format pdf")
    with args.held:
        args.claim()
    assert "--plot-format has no effect without --out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "urllc"),
    [
        ("", "serve_first"),
        ("--preset factory", "earliest_deadline"),
        ("--preset factory --urllc attention", "attention"),
    ],
)
def test_embb_trains_against_the_urllc_scheduler_of_its_scenario(words, urllc):
    args, trained = parsed("train_embb", words), []
    args.train_slice = lambda *given: trained.append(given)
    importlib.import_module("jaxran.cli.train_embb").run(args)
    assert trained == [("embb", urllc)]


@pytest.mark.parametrize(("words", "is_named"), [("", True), ("--embb mlwdf", False)])
def test_a_priority_that_the_scheduler_ignores_is_named(words, is_named, tmp_path, capsys):
    (tmp_path / "s.toml").write_text("[flows.a]\nusers = 1\npriority = 5")
    parsed("simulate", f"{tmp_path / 's.toml'} {words}").load()
    assert ("flows.a.priority has no effect" in capsys.readouterr().out) == is_named
