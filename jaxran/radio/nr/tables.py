"""Tables of the 3GPP standards, and the EESM calibration that goes with them."""

from typing import NamedTuple

import numpy as np


class McsTable(NamedTuple):
    """Every field is [MCS indices]."""

    modulation_order: np.ndarray
    rate_x1024: np.ndarray
    beta: np.ndarray  # of EESM


def mcs_table(number: int) -> McsTable:
    """Table 1, 2 or 3, in new arrays: JAX remembers the precision in which it first met one."""
    order, rate, beta = np.transpose(MCS[number])
    return McsTable(order.astype(int), rate, beta)


# TS 38.214, tables 5.1.3.1-1 to 5.1.3.1-3. The betas of the first two are those that Sionna and
# 5G-LENA list. Table 3 has none, so each entry takes that of its match in table 1, or else 1.6.
MCS = {
    1: (
        *((2, 120, 1.60), (2, 157, 1.61), (2, 193, 1.63), (2, 251, 1.65), (2, 308, 1.67)),
        *((2, 379, 1.70), (2, 449, 1.73), (2, 526, 1.76), (2, 602, 1.79), (2, 679, 1.82)),
        *((4, 340, 3.97), (4, 378, 4.27), (4, 434, 4.71), (4, 490, 5.16), (4, 553, 5.66)),
        *((4, 616, 6.16), (4, 658, 6.50), (6, 438, 9.95), (6, 466, 10.97), (6, 517, 12.92)),
        *((6, 567, 14.96), (6, 616, 17.06), (6, 666, 19.33), (6, 719, 21.85), (6, 772, 24.51)),
        *((6, 822, 27.14), (6, 873, 29.94), (6, 910, 32.05), (6, 948, 34.28)),
    ),
    2: (
        *((2, 120, 1.60), (2, 193, 1.63), (2, 308, 1.67), (2, 449, 1.73), (2, 602, 1.79)),
        *((4, 378, 4.27), (4, 434, 4.71), (4, 490, 5.16), (4, 553, 5.66), (4, 616, 6.16)),
        *((4, 658, 6.50), (6, 466, 10.97), (6, 517, 12.92), (6, 567, 14.96), (6, 616, 17.06)),
        *((6, 666, 19.33), (6, 719, 21.85), (6, 772, 24.51), (6, 822, 27.14), (6, 873, 29.94)),
        *((8, 682.5, 56.48), (8, 711, 65.00), (8, 754, 78.58), (8, 797, 92.48)),
        *((8, 841, 106.27), (8, 885, 118.74), (8, 916.5, 126.36), (8, 948, 132.54)),
    ),
    3: (
        *((2, 30, 1.60), (2, 40, 1.60), (2, 50, 1.60), (2, 64, 1.60), (2, 78, 1.60)),
        *((2, 99, 1.60), (2, 120, 1.60), (2, 157, 1.61), (2, 193, 1.63), (2, 251, 1.65)),
        *((2, 308, 1.67), (2, 379, 1.70), (2, 449, 1.73), (2, 526, 1.76), (2, 602, 1.79)),
        *((4, 340, 3.97), (4, 378, 4.27), (4, 434, 4.71), (4, 490, 5.16), (4, 553, 5.66)),
        *((4, 616, 6.16), (6, 438, 9.95), (6, 466, 10.97), (6, 517, 12.92), (6, 567, 14.96)),
        *((6, 616, 17.06), (6, 666, 19.33), (6, 719, 21.85), (6, 772, 24.51)),
    ),
}

# TS 38.214, tables 5.2.2.1-2 to 5.2.2.1-4: the modulation order and 1024 x the rate of CQI 1 to 15
CQI = {
    1: (
        *((2, 78), (2, 120), (2, 193), (2, 308), (2, 449), (2, 602), (4, 378), (4, 490)),
        *((4, 616), (6, 466), (6, 567), (6, 666), (6, 772), (6, 873), (6, 948)),
    ),
    2: (
        *((2, 78), (2, 193), (2, 449), (4, 378), (4, 490), (4, 616), (6, 466), (6, 567)),
        *((6, 666), (6, 772), (6, 873), (8, 711), (8, 797), (8, 885), (8, 948)),
    ),
    3: (
        *((2, 30), (2, 50), (2, 78), (2, 120), (2, 193), (2, 308), (2, 449), (2, 602)),
        *((4, 378), (4, 490), (4, 616), (6, 466), (6, 567), (6, 666), (6, 772)),
    ),
}
CQI_ERROR = {1: 0.1, 2: 0.1, 3: 1e-5}

# TS 38.214, table 5.2.1.4-2: the widest band for each of the smaller sizes of a report's subband
SUBBAND_PRBS = {72: 4, 144: 8, 275: 16}

# TS 38.214, table 5.1.3.2-1: the sizes of small transport blocks, in bits
SMALL_SIZES = (
    *(24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136, 144, 152, 160, 168, 176),
    *(184, 192, 208, 224, 240, 256, 272, 288, 304, 320, 336, 352, 368, 384, 408, 432, 456, 480),
    *(504, 528, 552, 576, 608, 640, 672, 704, 736, 768, 808, 848, 888, 928, 984, 1032, 1064),
    *(1128, 1160, 1192, 1224, 1256, 1288, 1320, 1352, 1416, 1480, 1544, 1608, 1672, 1736, 1800),
    *(1864, 1928, 2024, 2088, 2152, 2216, 2280, 2408, 2472, 2536, 2600, 2664, 2728, 2792, 2856),
    *(2976, 3104, 3240, 3368, 3496, 3624, 3752, 3824),
)

# TS 38.101-1, table 5.3.2-1: the PRBs of each bandwidth at numerology 0, 1 and 2; 0 if undefined
BANDWIDTHS_MHZ = (5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90, 100)
CARRIER_PRBS = (
    (25, 52, 79, 106, 133, 160, 188, 216, 242, 270, 0, 0, 0, 0, 0),
    (11, 24, 38, 51, 65, 78, 92, 106, 119, 133, 162, 189, 217, 245, 273),
    (0, 11, 18, 24, 31, 38, 44, 51, 58, 65, 79, 93, 107, 121, 135),
)

# TS 38.214, table 5.1.2.2.1-1, configuration 1: the widest band for each size of PRB group
GROUP_PRBS = {36: 2, 72: 4, 144: 8, 275: 16}

# TS 38.214, tables 5.3-1, 5.3-2, 6.4-1 and 6.4-2: symbols by capability, at numerology 0, 1 and 2
DECODING_SYMBOLS = {1: (8, 10, 17), 2: (3, 4.5, 9)}  # N1
PREPARING_SYMBOLS = {1: (10, 12, 23), 2: (5, 5.5, 11)}  # N2

# TS 38.101-4, table A.1.2-2: downlink and uplink symbols of the special slot. DDDSU has the usual.
_SPECIAL_SYMBOLS = {"DDDDDDDSUU": (6, 4), "DSUU": (12, 0)}
_USUAL_SPECIAL_SYMBOLS = (10, 2)


def special_symbols(pattern: str) -> tuple[int, int]:
    """Those of a TDD pattern's period, at whichever slot it starts."""
    for known, symbols in _SPECIAL_SYMBOLS.items():
        if len(known) == len(pattern) and pattern in 2 * known:
            return symbols
    return _USUAL_SPECIAL_SYMBOLS


def for_band(sizes: dict[int, int], prbs: int) -> int:
    """The entry for a band of so many PRBs, of a table by the widest band for each."""
    return next((size for most, size in sizes.items() if prbs <= most), 1)
