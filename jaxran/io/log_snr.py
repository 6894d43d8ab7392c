"""The SNR of a drive-test log: its unit, what stands in for a missing value, and its sanity."""

import re

import numpy as np

from jaxran.errors import InputError

USUAL_LIMIT_DB = 60  # beyond this, a value that never varies is a logger's code for "unknown"
_LIMIT_DB = 100
_CODES = (99, 99.9, 127, 128, 255, 999, 999.9, 9999, 32767, 32768, 65535, 99999)
_LARGEST_INTEGERS = (2**31 - 1, 2**31, 2**32 - 1, 2**63)
_VARIED = 3  # this many different values are measurements, and no logger's codes
_MOST_WATTS = 1e-3  # a positive signal level below this is in watts
_LEVEL_CHANGE_DB = 3
_MISSING = re.compile(
    r"[\W_]*|#.*|-?nan(\(ind\))?|n\W?[ad]\W?|<na>|nil|null|none|(no|not|out of)[\s_-]\D*"
    r"|unavailable|unknown|undefined|invalid|missing|error"
)


def is_missing(text: str) -> bool:
    """Whether text that is not a number says that there was no measurement."""
    return bool(_MISSING.fullmatch(text.casefold()))


def find_unit(values: np.ndarray, levels: np.ndarray, name: str) -> str:
    """The unit of SNRs that state none: dB, unless the signal level is in watts.

    Values that look more like ratios or tenths of a dB are refused.
    """
    measured = values[~np.isin(np.abs(values), _CODES + _LARGEST_INTEGERS) & np.isfinite(values)]
    levels = levels[np.isfinite(levels) & (levels != 0)]
    never_negative = np.all(measured >= 0)
    if never_negative and len(levels) and np.all((levels > 0) & (levels < _MOST_WATTS)):
        return "linear"
    large = np.unique(measured[np.abs(measured) > USUAL_LIMIT_DB])
    if len(large) >= (1 if never_negative else _VARIED):
        raise InputError(
            f"{name} reaches {large[np.abs(large).argmax()]:g}, so it may not be in dB: "
            "set snr_unit to linear (a ratio), 0.1db (tenths of a dB) or db"
        )
    return "db"


def in_db(values: np.ndarray, unit: str, name: str) -> np.ndarray:
    """The SNRs in dB, with NaN for a logger's codes and for values that no link has."""
    values = np.where(np.isin(np.abs(values), _LARGEST_INTEGERS), np.nan, values)
    if unit == "linear":
        if len(negative := np.unique(values[values < 0])) >= _VARIED:
            raise InputError(f"{name} reaches {negative[0]:g}, so it is no ratio: set snr_unit")
        snr_db = 10 * np.log10(np.where(values > 0, values, np.nan))
        return np.where(np.abs(snr_db) <= _LIMIT_DB, snr_db, np.nan)
    snr_db = values / 10 if unit == "0.1db" else values
    large = np.abs(snr_db) > USUAL_LIMIT_DB
    possible = large & (np.abs(snr_db) < _LIMIT_DB) & ~np.isin(np.abs(values), _CODES)
    possible &= len(np.unique(snr_db[possible])) >= _VARIED
    return np.where(large & ~possible, np.nan, snr_db)


def refuse_stuck(snr_db: np.ndarray, levels: np.ndarray, names: tuple[str, str]) -> None:
    """Refuse an SNR that never changes while the signal level does. `names` are their columns'."""
    in_watts = (levels > 0) & (levels < _MOST_WATTS)
    levels_db = np.append(levels[(levels < 0) & (levels > -200)], 10 * np.log10(levels[in_watts]))
    change_db = np.ptp(levels_db) if len(levels_db) >= _VARIED else 0
    if np.ptp(snr_db) == 0 and change_db >= _LEVEL_CHANGE_DB:
        raise InputError(
            f"{names[0]} never changes from {snr_db[0]:g} dB while {names[1]} changes by "
            f"{change_db:.3g} dB, so the device did not measure it; if it did, delete {names[1]}"
        )
