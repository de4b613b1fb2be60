"""The lookup table of the erfcinv law (Frasch et al. 2011, section 3.3), and its file."""

import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks import __version__
from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import AccuracyWarning, frozen
from jaxwgks.io.atomic import PathLike, checked_path
from jaxwgks.io.columns import read_columns, write_columns

FORMAT_VERSION = 1
COLUMNS = ("k", "slope", "shift", "slope_stderr", "shift_stderr")
_INTERPOLATION_ERROR = 1e-6


def _erfcinv(y: Floats) -> Floats:
    from scipy.special import erfcinv

    return erfcinv(y)


def slope_for(k: Floats, shift: Floats) -> Floats:
    """The slope that takes the law through λ = 0 at chance. For k = 2 it is that of the exact curve."""
    return np.where(k == 2, -(8**-0.5), -_erfcinv(2 / k) / np.where(k == 2, 1, shift))


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """Rows of the law λ ≈ shift - erfcinv(2·error)/slope, in rising k. The shift is λ at an error of 0.5."""

    k: Integers
    slope: Floats
    shift: Floats
    slope_stderr: Floats
    shift_stderr: Floats
    method: str
    n_samples: int | None  # None for the exact method, as is the seed
    seed: int | None
    device: str
    version: str = __version__  # of the jaxwgks that made it

    def __post_init__(self) -> None:
        for name in COLUMNS:
            frozen(getattr(self, name))

    def __repr__(self) -> str:
        return f"Table({self.k.size} rows, k={self.k[0]}..{self.k[-1]}, method={self.method!r})"

    def approx_edge_length(self, error: ArrayLike, k: ArrayLike) -> Any:
        """λ by the erfcinv law: an approximation, except at k = 2, at an error of 0.5 and at chance.

        At k = 10 its λ for a target of 0.01 has an error of 0.0122; `edge_length` is exact. A `k` between
        two rows is interpolated, and one outside the table is refused.
        """
        error, k = checks.error_cells(error, checks.classes(k))
        rule = f"within the table's rows, {self.k[0]} to {self.k[-1]} (edge_length needs no table)"
        checks.require("k", k, (k >= self.k[0]) & (k <= self.k[-1]), rule)
        shift = self._shift_at(k.ravel()).reshape(k.shape)
        # At chance the two terms cancel, up to rounding.
        lam = np.maximum(shift - _erfcinv(2 * error) / slope_for(k, shift), 0)
        return np.where(error >= checks.chance(k, None), 0.0, lam)[()]

    def _shift_at(self, k: Floats) -> Floats:
        row = np.searchsorted(self.k, k)
        shift, between = self.shift[row], self.k[row] != k
        if between.any():
            from scipy.interpolate import make_interp_spline

            # The shift grows nearly as the root of log k. The gap to a lower degree gauges the error.
            x, at = (np.sqrt(np.log(values)) for values in (self.k, k[between]))
            degree = min(5, x.size - 1)
            degrees = (degree, 3 if degree == 5 else degree - 1)
            shift[between], rough = (make_interp_spline(x, self.shift, d)(at) for d in degrees)
            doubt = np.abs(shift[between] - rough)
            loose = doubt > np.maximum(_INTERPOLATION_ERROR, self.shift_stderr[row[between]])
            if loose.any():
                warnings.warn(
                    f"the table's rows are too far apart near k = {checks.show(k[between][loose][0])}: the "
                    f"shift may be off by {doubt[loose][0]:.1g}; build a table with more rows",
                    AccuracyWarning,
                    stacklevel=3,
                )
        return shift

    def save(self, path: PathLike) -> None:
        """Writes the table as CSV, under `#` lines that say how it was made."""
        columns = {name: getattr(self, name) for name in COLUMNS}
        notes = {
            "format": "jaxwgks table",
            "format_version": FORMAT_VERSION,
            "law": "lam ~ shift - erfcinv(2 * error) / slope",
            "version": self.version,
            "method": self.method,
            **({} if self.n_samples is None else {"n_samples": self.n_samples, "seed": self.seed}),
            "device": self.device,
            "rows": self.k.size,
            "sha256": _checksum(columns),
        }
        write_columns(path, columns, notes)


def shipped_path() -> Path:
    """A wheel carries the table inside the package; a checkout keeps it beside the package."""
    package = Path(__file__).parents[1]
    return (package if (package / "tables").is_dir() else package.parent) / "tables" / "erfcinv.csv"


def load_table(path: PathLike | None = None) -> Table:
    """Reads a table that `Table.save` wrote, or the shipped one.

    >>> print(f"{load_table().approx_edge_length(0.5, 10):.6f}")
    2.085721
    """
    path = shipped_path() if path is None else checked_path("path", path)
    try:
        return _parse(*read_columns(path, COLUMNS))
    except ValueError as error:
        raise ValueError(f"cannot use the table {path}: {error}; jaxwgks table makes a new one") from None


def _checksum(columns: dict[str, Any]) -> str:
    """Of the numbers rather than the text, so that other line ends or quotes do not matter."""
    digest = hashlib.sha256()
    for name in COLUMNS:
        digest.update((columns[name] + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()


def _parse(notes: dict[str, str], columns: dict[str, Floats]) -> Table:
    if notes.get("format") != "jaxwgks table":
        raise ValueError("it lacks the line '# format: jaxwgks table'")
    if notes.get("format_version") != str(FORMAT_VERSION):
        raise ValueError(
            f"its format version is {notes.get('format_version')}, and this release reads {FORMAT_VERSION} "
            "(upgrade jaxwgks for a newer one)"
        )
    lacking = [name for name in COLUMNS if name not in columns]
    lacking += [name for name in ("version", "method", "device", "rows", "sha256") if name not in notes]
    if lacking:
        raise ValueError(f"it is damaged, and lacks {', '.join(lacking)}")
    if notes["rows"] != str(columns["k"].size):
        raise ValueError(f"it is damaged, with {columns['k'].size} rows where it should have {notes['rows']}")
    if notes["sha256"] != _checksum(columns):
        raise ValueError("its numbers fail their checksum, so they were damaged, edited, sorted or rounded")
    n_samples, seed = (int(notes[name]) if name in notes else None for name in ("n_samples", "seed"))
    return Table(
        k=columns["k"].astype(np.int64),
        **{name: columns[name] for name in COLUMNS[1:]},
        method=notes["method"],
        n_samples=n_samples,
        seed=seed,
        device=notes["device"],
        version=notes["version"],
    )
