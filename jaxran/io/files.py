"""Result files. Each is written beside its target and renamed, so none is ever half there."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jaxran
from jaxran.errors import InputError
from jaxran.report.console import to_json
from jaxran.run.atomic import replacing

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def claim_folder(folder: Path, overwrite: bool) -> None:
    """Make sure, before the work starts, that results can go in `folder` and destroy nothing."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file, not a folder")
    if not overwrite and any(path.suffix != ".part" for path in folder.glob("*")):
        raise InputError(f"--out {folder} is not empty: name another folder or add --overwrite")
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / ".writable") as probe:
        probe.touch()
    (folder / ".writable").unlink()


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
    """Write a labelled dataset, which `xarray.open_dataset` reads."""
    with replacing(path) as draft:
        dataset.to_netcdf(draft, engine="h5netcdf")
