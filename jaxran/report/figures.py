"""The frame that every plot shares. It uses no pyplot state and needs no screen."""

import contextlib
import contextvars
import functools
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jaxran.run.atomic import replacing
from jaxran.settings import chosen

_STYLE: Any = {
    "text.parse_math": False,  # a label such as $x_ stays text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # TrueType, since publishers refuse the default Type 3
}
_NO_GLYPH = r"Glyph \d+ .*missing from|Matplotlib currently does not support"
FORMATS = ("png", "pdf", "svg")
_FORMAT = contextvars.ContextVar("format", default="png")
_KEPT = contextvars.ContextVar[dict[str, bytes] | None]("kept", default=None)
_SPELLINGS = {
    **{word.lower(): word for word in ("eMBB", "URLLC", "SSR", "SNR", "PRB", "PRBs", "HARQ")},
    **{word.lower(): word for word in ("MCS", "TDD", "TD", "Jain")},
    **{"min": "minimum", "max": "maximum", "pathloss": "path loss"},
}
_PHRASES = {
    "phy.model": "Link model",
    "embb": "eMBB scheduler",
    "urllc": "URLLC scheduler",
    "urllc_packets_per_ms": "Load per URLLC user",
    "pathloss_db_at_1km": "Path loss at 1 km",
    "noise_dbm_per_prb": "Noise on a PRB",
    "packet_bytes": "Packet size",
}


@contextlib.contextmanager
def also_as(format: str) -> Iterator[None]:
    """Within the block, save each figure as "pdf" or "svg" beside its PNG."""
    token = _FORMAT.set(chosen("plot_format", format, FORMATS))
    try:
        yield
    finally:
        _FORMAT.reset(token)


@contextlib.contextmanager
def kept() -> Iterator[dict[str, bytes]]:
    """Within the block, gather each figure's PNG by the stem of its file."""
    pictures: dict[str, bytes] = {}
    token = _KEPT.set(pictures)
    try:
        yield pictures
    finally:
        _KEPT.reset(token)


def files_for(names: Iterable[str]) -> list[str]:
    """Names of files, and those that will be saved beside the PNGs among them."""
    found = dict.fromkeys(names)
    beside = [name[:-3] + _FORMAT.get() for name in found if name.endswith(".png")]
    return list(found | dict.fromkeys(beside))


def file_stem(name: str) -> str:
    """A name that holds a user's text, with %XX for what a file's name cannot have."""
    return re.sub(r'[%/\\:*?"<>|]', lambda found: f"%{ord(found[0]):02X}", name)


def in_words(name: str, unit: str | None = None) -> str:
    """A setting's or a metric's name for a label, less the unit that it may end in."""
    if name in _PHRASES:
        return _PHRASES[name]
    if name.startswith(("flows.", "slices.")) and name.count(".") > 1:
        _, own_name, rest = name.split(".", 2)
        return f"{in_words(rest, unit)} of {own_name}"
    words = name.removeprefix("phy.").replace(".", " ").replace("_", " ").split()
    if unit and len(words) > 1 and words[-1] in (unit.lower(), "mbps", "kmh"):
        words.pop()
    text = " ".join(_SPELLINGS.get(word, word) for word in words)
    return text if text.startswith("eMBB") else text[:1].upper() + text[1:]


@contextlib.contextmanager
def figure(
    path: Path, rows: int = 1, columns: int = 1, panel_inches: tuple[float, float] = (4.2, 3.0)
) -> Iterator[list[Any]]:
    """Yield a flat list of axes to draw on, then save the figure as a PNG. See `also_as`."""
    import matplotlib  # slow to import, and most commands draw only when asked
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), _glyphs_noted(path.parent):
        size = (panel_inches[0] * columns, panel_inches[1] * rows)
        canvas = Figure(figsize=size, layout="constrained")
        panels = list(canvas.subplots(rows, columns, squeeze=False).flat)
        yield panels
        for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
            if axis.get_scale() == "log":
                _label_without_math(axis)
        for format, file in {
            _FORMAT.get(): path.with_suffix(f".{_FORMAT.get()}"),
            "png": path,
        }.items():
            with replacing(file) as draft:
                canvas.savefig(draft, format=format, dpi=110 if format == "png" else 300)
                if format == "png" and (pictures := _KEPT.get()) is not None:
                    pictures[path.stem] = draft.read_bytes()


def legend_beside(canvas: Any, handles: list[Any], labels: list[str]) -> None:
    """A legend beside a figure. It keeps labels that start with _, as a flow's name may."""
    place = {"loc": "outside right upper", "ncols": max(-(-len(labels) // 16), 1)}
    relabelled(canvas.legend(handles, [" "] * len(labels), **place), labels)


def relabelled(legend: Any, labels: list[str]) -> None:
    """Give a legend labels that Matplotlib would not take when it was made."""
    for text, label in zip(legend.texts, labels, strict=True):
        text.set_text(label)


@contextlib.contextmanager
def _glyphs_noted(folder: Path) -> Iterator[None]:
    """Turn matplotlib's warning for each letter that its font lacks into one line for `folder`."""
    show = warnings.showwarning

    def note(message: Any, *where: Any) -> None:
        if re.match(_NO_GLYPH, str(message)):
            _note_missing_glyphs(folder)
        else:
            show(message, *where)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _NO_GLYPH)
        warnings.showwarning = note  # type: ignore[assignment]
        yield


@functools.cache
def _note_missing_glyphs(folder: Path) -> None:
    print(
        "jaxran: the plots show boxes for letters that their font lacks: name a font that has them"
        " as font.family in a matplotlibrc file",
        file=sys.stderr,
    )


def _label_without_math(axis: Any) -> None:
    """Matplotlib's own labels on a log axis are math, which the style turns off."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:g}" if high < 5 * low else "")
