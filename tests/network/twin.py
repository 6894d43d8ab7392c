"""TR 38.901's large-scale model in plain NumPy, with complex positions and its own draws."""

import numpy as np
from numpy import log10

W = np.exp(1j * np.pi / 3)
FACTORIES = {  # hall, spacing, mast, clutter's share, size and height, and the hidden law
    "inf_sl": (120 + 60j, 20, 1.5, 0.2, 10, 2, 33, 25.5, 5.7),
    "inf_dl": (300 + 150j, 50, 1.5, 0.6, 2, 6, 18.6, 35.7, 7.2),
    "inf_sh": (300 + 150j, 50, 8, 0.2, 10, 2, 32.4, 23, 5.9),
    "inf_dh": (120 + 60j, 20, 8, 0.6, 2, 6, 33.63, 21.9, 4),
}


def antenna_db(zenith_deg, azimuth_deg):
    azimuth_deg = (azimuth_deg + 180) % 360 - 180
    vertical = np.minimum(30, 12 * ((zenith_deg - 90) / 65) ** 2)
    element = 8 - np.minimum(30, vertical + np.minimum(30, 12 * (azimuth_deg / 65) ** 2))
    x = np.pi * (np.cos(np.radians(zenith_deg)) - np.cos(np.radians(102)))
    return element + 10 * log10(abs(sum(np.exp(1j * n * x) for n in range(10))) ** 2 / 10)


def hexagonal(rings, spacing):
    """The sites, and the shifts of wrap-around."""
    steps = range(-rings, rings + 1)
    sites = [a + b * W for a in steps for b in steps if abs(a + b) <= rings]
    shifts = [0, *((rings + 1 + rings * W) * W**m for m in range(6))]
    return spacing * np.array(sites), spacing * np.array(shifts)


def urban(rng, name, f, sites, shifts, place, users):
    """Gains [users, sites, 3] for sectors at 30, 150 and 270 degrees, and the users' places."""
    macro, shape = name == "uma", (users, len(sites))
    mast, least = (25, 35) if macro else (10, 10)
    indoors = rng.random((users, 1)) < 0.8
    h = 1.5 + 3 * indoors * rng.integers(0, rng.integers(4, 9, (users, 1)))
    depth = indoors * rng.uniform(0, 25, (2, users, 1)).min(axis=0)
    z, again = np.zeros(users, complex), np.ones(users, bool)
    while again.any():
        z[again] = place(again.sum())
        again = np.isnan(z) | (abs(z[:, None] - sites) - depth < least).any(axis=1)
    copies = z[:, None, None] - sites[:, None] - shifts
    path = np.take_along_axis(copies, abs(copies).argmin(axis=-1)[..., None], -1)[..., 0]
    d, r, out = abs(path), np.hypot(abs(path), mast - h), abs(path) - depth

    def tall(y):
        height = (np.maximum(h - 13, 0) / 10) ** 1.5
        return macro * (y > 18) * 1.25 * height * (y / 100) ** 3 * np.exp(-y / 150)

    chance = (18 / out + (1 - 18 / out) * np.exp(-out / (63 if macro else 36))) * (1 + tall(out))
    seen = (out <= 18) | (rng.random(shape) < chance)
    raised = 12 + 3 * rng.integers(0, np.maximum((h - 10.5) // 3, 1).astype(int), shape)
    ground = np.where(rng.random(shape) < 1 / (1 + tall(d)), 1, raised)
    b = 4 * (mast - ground) * (h - ground) * f / 0.3
    start, slope, back = (28, 22, 9) if macro else (32.4, 21, 9.5)
    far = 40 * log10(r) - back * log10(b**2 + (mast - h) ** 2)
    loss = start + 20 * log10(f) + np.where(d <= b, slope * log10(r), far)
    if macro:
        hidden = 13.54 + 39.08 * log10(r) + 20 * log10(f) - 0.6 * (h - 1.5)
    else:
        hidden = 22.4 + 35.3 * log10(r) + 21.3 * log10(f) - 0.3 * (h - 1.5)
    loss = np.where(seen, loss, np.maximum(loss, hidden))
    loss += rng.normal(0, np.where(indoors, 7, np.where(seen, 4, 6 if macro else 7.82)))
    concrete = 10 ** (-0.5 - 0.4 * f)
    low = rng.normal(5 - 10 * log10(0.3 * 10 ** (-0.2 - 0.02 * f) + 0.7 * concrete), 4.4, h.shape)
    high = rng.normal(5 - 10 * log10(0.7 * 10 ** (-2.3 - 0.03 * f) + 0.3 * concrete), 6.5, h.shape)
    loss += indoors * (np.where(rng.random(h.shape) < 0.5, low, high) + 0.5 * depth)
    zenith = 90 + np.degrees(np.arctan((mast - h) / d))
    azimuth = np.angle(path, deg=True)[..., None] - [30, 150, 270]
    return antenna_db(zenith[..., None], azimuth) - loss[..., None], z


def in_hexagons(rng, sites, spacing):
    def place(count):
        z = spacing * ([1, 1j] @ rng.uniform(-0.6, 0.6, (2, count)))
        inside = (z[:, None] * W ** np.arange(6)).real.max(axis=1) < spacing / 2
        return np.where(inside, z + rng.choice(sites, count), np.nan)

    return place


def factory(rng, name, f, users):
    """Gains [users, 18], and the users' places."""
    hall, spacing, mast, share, size, top, start, slope, deviation = FACTORIES[name]
    sites = np.array([spacing * (x + 0.5 + 1j * (y + 0.5)) for y in range(3) for x in range(6)])
    z = rng.uniform(0, hall.real, users) + 1j * rng.uniform(0, hall.imag, users)
    z = z[abs(z[:, None] - sites).min(axis=1) >= 1]
    d = abs(z[:, None] - sites)
    r, k = np.hypot(d, mast - 1.5), -size / np.log(1 - share)
    k *= (mast - 1.5) / (top - 1.5) if name.endswith("h") else 1
    seen = rng.random(d.shape) < np.exp(-d / k)
    loss = 31.84 + 21.5 * log10(r) + 19 * log10(f)
    hidden = np.maximum(loss, start + slope * log10(r) + 20 * log10(f))
    if name == "inf_dl":
        hidden = np.maximum(hidden, 33 + 25.5 * log10(r) + 20 * log10(f))
    return -rng.normal(np.where(seen, loss, hidden), np.where(seen, 4.3, deviation)), z


def standard(rng, name, f, users):
    """Gains [users, cells] in one of the six standard layouts, and the users' places."""
    if name in FACTORIES:
        return factory(rng, name, f, users)
    spacing = 500 if name == "uma" else 200
    sites, shifts = hexagonal(2, spacing)
    gain_db, z = urban(rng, name, f, sites, shifts, in_hexagons(rng, sites, spacing), users)
    return gain_db.reshape(users, -1), z
