"""Result files. Each is written beside its target and renamed, so none is ever half there."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import jaxran
from jaxran.run.atomic import replacing

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def provenance(kind: str, version: int) -> dict[str, Any]:
    """What every stored result starts with: its format, and the software that made it."""
    import jax

    return {
        "format": f"jaxran.{kind}",
        "format_version": version,
        "jaxran_version": jaxran.__version__,
        "jax_version": jax.__version__,
        "device": jax.local_devices()[0].device_kind,
    }


def plain(value: Any) -> Any:
    """`value` as JSON types. Named tuples become objects, and NaN and infinity become null."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "dtype"):
        return plain(np.asarray(value).tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """`value` as strict JSON."""
    return json.dumps(plain(value), indent=2, allow_nan=False)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON."""
    write_text(path, to_json(value) + "\n")


def write_csv(path: Path, table: "pd.DataFrame | Mapping[str, Any]") -> None:
    """Write columns. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import pandas as pd

    def defused(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    frame = pd.DataFrame(table).rename(columns=defused)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(defused)
    with replacing(path) as draft:
        frame.to_csv(draft, index=False)


def write_netcdf(path: Path, dataset: "xr.Dataset") -> None:
    """Write a labelled dataset, which `xarray.open_dataset` reads. A / in a name becomes %2F."""
    names = (str(name) for name in dataset.variables)
    dataset = dataset.rename({name: name.replace("/", "%2F") for name in names if "/" in name})
    with replacing(path) as draft:
        dataset.to_netcdf(draft, engine="h5netcdf")
