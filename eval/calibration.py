"""The layouts against the results that companies gave 3GPP for TR 38.901's calibration.

python eval/calibration.py      # prints the differences and draws docs/images/calibration.png

Urban figures are the mean and range of 21 companies at 6 GHz, from 3GPP R1-165974 as tabulated by
github.com/mjs19971997/handoverlab. Factory figures are the median of four companies at 3.5 GHz,
from R1-1909704 as quoted by github.com/stjaeckel/quadriga-lib. Those of ITU-R M.2412's layouts are
the companies' means in 3GPP RP-180524, under channel model B.
"""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import tyro
from PIL import Image
from scipy.special import diric

from jaxran.network import DenseUrban, arrays, geometry
from jaxran.report.figures import figure

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "calibration.png"
NAMES = {"uma": "UMa", "umi": "UMi"} | {
    f"inf_{kind}": f"InF-{kind.upper()}" for kind in ("sl", "dl", "sh", "dh")
}
LABELS = {"coupling_gain_db": "Coupling gain (dB)", "sinr_db": "SINR (dB)", "sir_db": "SIR (dB)"}


class Published(NamedTuple):
    """Some percentiles of one metric in one layout."""

    layout: str
    metric: str
    percentiles: list[int]
    companies_db: list[float]
    low_db: list[float] | None = None
    high_db: list[float] | None = None


_URBAN = [5, 10, 25, 50, 75, 90, 95]
PUBLISHED = [
    Published(
        "uma",
        "coupling_gain_db",
        _URBAN,
        [-150.38, -144.73, -133.91, -120.35, -106.1, -93.66, -86.0],
        low_db=[-153.88, -146.66, -136.54, -123.08, -107.66, -94.73, -87.33],
        high_db=[-147.54, -142.48, -131.31, -118.09, -104.75, -91.87, -83.35],
    ),
    Published(
        "uma",
        "sinr_db",
        _URBAN,
        [-9.48, -4.63, 0.42, 5.83, 13.95, 21.73, 24.71],
        low_db=[-13.04, -6.08, -0.23, 5.37, 13.01, 20.74, 24.09],
        high_db=[-6.78, -3.3, 1.36, 6.34, 15.78, 23.01, 25.09],
    ),
    Published(
        "uma",
        "sir_db",
        _URBAN,
        [-0.97, 0.14, 2.93, 8.55, 16.5, 23.38, 25.55],
        low_db=[-1.35, -0.14, 2.46, 7.8, 15.23, 22.54, 24.82],
        high_db=[-0.6, 0.26, 3.39, 8.9, 17.89, 24.2, 25.86],
    ),
    Published(
        "umi",
        "coupling_gain_db",
        _URBAN,
        [-142.3, -136.37, -125.8, -112.23, -96.19, -82.05, -74.79],
        low_db=[-145.96, -140.03, -129.01, -114.92, -98.59, -83.64, -77.19],
        high_db=[-140.09, -134.84, -124.05, -110.54, -94.45, -80.37, -73.53],
    ),
    Published(
        "umi",
        "sinr_db",
        _URBAN,
        [-6.97, -3.23, 0.49, 5.54, 13.14, 20.71, 23.94],
        low_db=[-10.4, -5.27, -0.39, 4.48, 11.99, 19.28, 22.84],
        high_db=[-5.55, -2.51, 1.03, 6.09, 13.82, 22.06, 24.69],
    ),
    Published(
        "umi",
        "sir_db",
        _URBAN,
        [-1.69, -0.47, 2.09, 7.34, 14.93, 22.09, 24.85],
        low_db=[-2.02, -0.86, 1.55, 6.54, 13.96, 20.95, 23.86],
        high_db=[-1.5, -0.28, 2.39, 7.79, 15.7, 23.48, 25.57],
    ),
    Published("inf_sl", "coupling_gain_db", [10, 50, 90], [-66.4, -60.5, -51.8]),
    Published("inf_sl", "sinr_db", [50], [2.1]),
    Published("inf_dl", "coupling_gain_db", [10, 50, 90], [-81.7, -73.1, -60.3]),
    Published("inf_dl", "sinr_db", [50], [5.3]),
    Published("inf_sh", "coupling_gain_db", [10, 50, 90], [-74.3, -69.0, -62.2]),
    Published("inf_sh", "sinr_db", [50], [0.0]),
    Published("inf_dh", "coupling_gain_db", [10, 50, 90], [-68.8, -64.4, -59.3]),
    Published("inf_dh", "sinr_db", [50], [0.0]),
]


# The 5th, 50th and 95th percentiles of coupling gain, and of SINR, by layout and carrier
IMT_2020 = {
    ("inh", 4.0): [[-75.7, -68.6, -56.6], [-3.3, 2.3, 14.8]],
    ("dense_urban", 4.0): [[-116.6, -93.3, -72.5], [2.3, 15.0, 32.3]],
    ("rma", 0.7): [[-123.4, -100.8, -76.3], [-1.1, 8.5, 25.1]],
    ("rma", 4.0): [[-138.4, -116.5, -92.7], [-2.2, 7.2, 24.2]],
}


def with_the_companies_beams(key: jax.Array, users: int) -> np.ndarray:
    """Dense urban's coupling gains when a user takes the best of RP-180524's twelve fixed beams."""
    layout = DenseUrban(array="1x1x2")
    drop, element = layout.anywhere(key, users), layout.steered()
    loss_db = arrays.port_gain_db(element, drop.direction_deg, drop.in_sight) - drop.gain_db
    offsets_deg = np.append([[0], [0]], arrays.scattered_rays(), axis=1).T * element.spread_deg
    direct, gains = element.direct_share * np.asarray(drop.in_sight), 0
    sideways, downwards = np.radians([-56.25, -33.75, -11.25, 11.25, 33.75, 56.25]), (22.5, 67.5)
    aim_off, aim_below = (x.reshape(-1, 1, 1) for x in np.meshgrid(sideways, np.radians(downwards)))
    for ray, offset_deg in enumerate(offsets_deg):
        lone = element._replace(spread_deg=(0.0, 0.0)), drop.direction_deg + offset_deg
        off, below = np.moveaxis(np.radians(lone[1]), -1, 0)
        down = 2 * np.pi * 0.8 * (np.sin(below) - np.sin(aim_below))
        across = np.pi * (np.cos(below) * np.sin(off) - np.cos(aim_below) * np.sin(aim_off))
        beam = 32 * (diric(down, 4) * diric(across, 8)) ** 2
        beam *= 10 ** (np.asarray(arrays.port_gain_db(*lone, drop.in_sight)) / 10)
        gains += beam * (direct if ray == 0 else (1 - direct) / (len(offsets_deg) - 1))
    return (10 * np.log10(gains) - np.asarray(loss_db)).max(axis=(0, 2))


def draw(axes: Any, published: Published, ours_db: np.ndarray) -> None:
    """Our distribution as a line, and the companies' percentiles as marks."""
    shares = np.linspace(0.5, 99.5, 199)
    (line,) = axes.plot(np.percentile(ours_db, shares), shares, lw=1, label=NAMES[published.layout])
    marker = "Dsov"[(len(axes.lines) - 1) // 2]  # two layouts may have the same figure
    style = {"ms": 4, "mew": 0.9, "mfc": "none", "color": line.get_color()}
    axes.plot(published.companies_db, published.percentiles, marker, **style)
    if published.low_db:
        ends = published.low_db, published.high_db
        axes.hlines(published.percentiles, *ends, color=line.get_color(), lw=1)
    axes.set(xlabel=LABELS[published.metric], ylim=(0, 100))


def main(users: int = 200_000, seed: int = 0, picture: Path = PICTURE) -> None:
    """Print the largest difference from the companies for each layout and metric."""
    ours = {name: geometry(jax.random.key(seed), name, users=users) for name in NAMES}
    with figure(picture, 2, 3, panel_inches=(2.9, 2.3)) as panels:
        urban, factories = panels[:3], panels[3:]
        for published in PUBLISHED:
            ours_db = np.asarray(getattr(ours[published.layout], published.metric))
            row = factories if published.layout.startswith("inf") else urban
            draw(row[list(LABELS).index(published.metric)], published, ours_db)
            gaps_db = np.percentile(ours_db, published.percentiles) - published.companies_db
            worst = np.abs(gaps_db).argmax()
            print(
                f"{NAMES[published.layout]:7} {LABELS[published.metric]:19} "
                f"{gaps_db[worst]:+.2f} at percentile {published.percentiles[worst]}"
            )
        for first, *_ in (urban, factories):
            first.set(ylabel="Users at or below (%)")
            first.legend(loc="upper left", handlelength=1, borderaxespad=0)
        note = "Lines: jaxran\nMarks: the companies\nBars: their range"
        factories[-1].text(0.1, 0.5, note, va="center", linespacing=1.8)
        factories[-1].set_axis_off()
    Image.open(picture).convert("RGB").quantize(128, dither=Image.Dither.NONE).save(picture)
    key, levels = jax.random.key(seed), [5, 50, 95]
    for (name, ghz), theirs in IMT_2020.items():
        found = np.percentile(geometry(key, name, users=users // 5, carrier_ghz=ghz)[:2], levels, 1)
        print(name, ghz, found.T.round(1).tolist(), "beside", theirs)
    fixed_db = np.percentile(with_the_companies_beams(key, users // 50), levels)
    print("dense_urban with the companies' beams", fixed_db.round(1))


if __name__ == "__main__":
    tyro.cli(main)
