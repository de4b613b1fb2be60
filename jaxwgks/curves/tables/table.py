"""The lookup table of the erfcinv law (Frasch et al. 2011, section 3.3), and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks import __version__
from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import frozen, warn
from jaxwgks.curves.tables.files import Columns, Notes, TableFile, read_table
from jaxwgks.io.atomic import PathLike

COLUMNS = ("k", "slope", "shift", "slope_stderr", "shift_stderr")
FILE = TableFile("jaxwgks table", 1, COLUMNS, ("version", "method", "device"))
_INTERPOLATION_ERROR = 1e-6  # of a shift, which the shipped table's spacing meets


def _erfcinv(y: Floats) -> Floats:
    from scipy.special import erfcinv

    return erfcinv(y)


def slope_for(k: Floats, shift: Floats) -> Floats:
    """Returns the slope that takes the law through λ = 0 at chance. For k = 2 it is that of the exact curve."""
    return np.where(k == 2, -(8**-0.5), -_erfcinv(2 / k) / np.where(k == 2, 1, shift))


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """Rows of the law λ ≈ shift - erfcinv(2·error)/slope, in rising k.

    Attributes:
        k: each row's number of classes.
        slope, shift: the law's coefficients. The shift is λ at an error of 0.5.
        slope_stderr, shift_stderr: their standard errors, which are 0 where they are exact.
        method, device: what made the table.
        n_samples, seed: of the run; None for the exact method.
        version: of the jaxwgks that made it.
    """

    k: Integers
    slope: Floats
    shift: Floats
    slope_stderr: Floats
    shift_stderr: Floats
    method: str
    n_samples: int | None
    seed: int | None
    device: str
    version: str = __version__

    def __post_init__(self) -> None:
        for name in COLUMNS:
            frozen(getattr(self, name))

    def __repr__(self) -> str:
        return f"Table({self.k.size} rows, k={self.k[0]}..{self.k[-1]}, method={self.method!r})"

    def approx_edge_length(self, error: ArrayLike, k: ArrayLike) -> Any:
        """λ by the erfcinv law: an approximation, except at k = 2, at an error of 0.5 and at chance.

        At k = 10 its λ for a target of 0.01 has an error of 0.0122; `edge_length` is exact.

        Args:
            error: the Bayes error, in (0, chance].
            k: the number of classes, which broadcasts against `error`. One between two rows is interpolated,
                and one outside the table is refused.

        Returns:
            λ, in the broadcast shape; scalars give a scalar.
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

            # The shift grows nearly as √(log k). A spline of lower degree differs by about the error of this one.
            x, at = (np.sqrt(np.log(values)) for values in (self.k, k[between]))
            degree = min(5, x.size - 1)
            degrees = (degree, 3 if degree == 5 else degree - 1)
            shift[between], rough = (make_interp_spline(x, self.shift, d)(at) for d in degrees)
            gap_error = np.abs(shift[between] - rough)
            loose = gap_error > np.maximum(_INTERPOLATION_ERROR, self.shift_stderr[row[between]])
            if loose.any():
                warn(
                    f"the table's rows are too far apart near k = {checks.show(k[between][loose][0])}: the "
                    f"shift may be off by {gap_error[loose][0]:.1g}; build a table with more rows"
                )
        return shift

    def save(self, path: PathLike) -> None:
        """Writes the table as CSV, under `#` lines that say how it was made.

        Args:
            path: the file, which is replaced if it exists.
        """
        notes = {
            "law": "lam ~ shift - erfcinv(2 * error) / slope",
            "version": self.version,
            "method": self.method,
            **({} if self.n_samples is None else {"n_samples": self.n_samples, "seed": self.seed}),
            "device": self.device,
        }
        FILE.write(path, self, notes)


def shipped_path() -> Path:
    """A wheel carries the table inside the package; a checkout keeps it beside the package."""
    in_wheel = Path(__file__).with_name("erfcinv.csv")
    return in_wheel if in_wheel.exists() else Path(__file__).parents[3] / "tables" / "erfcinv.csv"


def load_table(path: PathLike | None = None) -> Table:
    """Reads a table that `Table.save` wrote.

    Args:
        path: the file; by default the exact table that comes with the package.

    Returns:
        The table.

    >>> print(f"{load_table().approx_edge_length(0.5, 10):.6f}")
    2.085721
    """
    return read_table(shipped_path() if path is None else path, {FILE: from_file})


def from_file(notes: Notes, columns: Columns) -> Table:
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
