import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxran.network import Stations
from jaxran.report.network_plots import plot_map

STATIONS = Stations(np.array([[0.0, 0], [90, 0]]), np.ones(2), np.array([0, np.nan]), np.arange(2))


@pytest.mark.parametrize(
    ("loss", "legend", "scale"),
    [
        ([0, 2e-4, 0.03, np.nan], ["No loss seen", "No packets", "Station"], (1e-4, 0.1)),
        ([0, 0], ["No loss seen", "Station"], None),
        ([1.0], ["Station"], (0.1, 1)),
        ([], ["Station"], None),
    ],
)
def test_the_map_marks_each_kind_of_user(tmp_path, monkeypatch, loss, legend, scale):
    drawn, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: drawn.append(a[0]) or save(*a, **k))
    place_m = np.random.default_rng(0).uniform(0, 90, (4, 2))
    plot_map(tmp_path / "map.png", STATIONS, place_m, [3, 9, -2, 20], place_m[: len(loss)], loss)
    (canvas,) = drawn
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert [text.get_text() for text in canvas.legends[0].get_texts()] == legend
    bars = [axes for axes in canvas.axes if axes.get_yscale() == "log"]
    assert [bar.get_ylim() for bar in bars] == ([pytest.approx(scale)] if scale else [])
    assert not any("$" in label.get_text() for bar in bars for label in bar.get_yticklabels())
