import warnings

import pytest

from jaxran.report.figures import also_as, figure


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("label", "lines"), [("工厂 こうじょう", 1), ("공장", 1), ("Größe", 0)])
def test_letters_that_the_font_lacks_give_one_line(label, lines, tmp_path, capsys, caplog):
    for format in ("pdf", "svg"):
        with also_as(format), figure(tmp_path / f"{format}.png") as (axes,):
            axes.set_title(label)
    said = capsys.readouterr().err
    assert said.count("\n") == said.count("font.family") == lines and not caplog.records
    assert len(list(tmp_path.iterdir())) == 4


def test_other_warnings_pass(tmp_path):
    with pytest.warns(UserWarning, match="mine"), figure(tmp_path / "plot.png"):
        warnings.warn("mine", stacklevel=1)
