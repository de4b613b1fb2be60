"""A table of curves, its look-up and its file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks import __version__
from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import frozen
from jaxwgks.curves.tables.density.scale import Line, error_of, surplus
from jaxwgks.curves.tables.files import Columns, Notes, TableFile, read_table
from jaxwgks.io.atomic import PathLike

COLUMNS = ("k", "error", "lam", "error_stderr", "lam_stderr")
FILE = TableFile("jaxwgks curves", 1, COLUMNS, ("density", "rtol", "seed", "method", "device", "version"))
TOLERANCES = 2  # a look-up's error is within this many rtol of its target, or it is refused
_CAUTION = 1.5  # the estimated error of interpolation in k has been seen to fall short by this factor
_UNLIKE = 3.0  # a ratio between neighbouring curves' slopes that smooth ones stay under
_NEARBY = 1.02  # a ratio of errors that is wide enough to leave a lucky spot beside an error floor
_NEIGHBOURS = 4  # the stored k through which a cubic passes


class Reading(NamedTuple):
    lam: Floats
    slope: Floats  # -dλ/d log(error)
    spread: Floats  # the error's relative standard error
    gap_error: Floats  # by what share of itself interpolation between the stored k may move it


@dataclass(frozen=True, repr=False, eq=False)
class Curves:
    """Edge lengths for one density. The first five fields are columns, in rising k and then falling error.

    Attributes:
        k, error, lam: each row's number of classes, its Bayes error, and the edge length that gives it.
        error_stderr, lam_stderr: the standard errors of the error at that `lam`, and of `lam` for that error.
        density: its name and parameters, and any centres, as text.
        rtol, seed: as given to `build_curves`.
        method, device: what made the table.
        version: of the jaxwgks that made it.
    """

    k: Integers
    error: Floats
    lam: Floats
    error_stderr: Floats
    lam_stderr: Floats
    density: str
    rtol: float
    seed: int
    method: str
    device: str
    version: str = __version__

    def __post_init__(self) -> None:
        for name in COLUMNS:
            frozen(getattr(self, name))

    def __repr__(self) -> str:
        low, high = self.error_range
        return (
            f"Curves({self.density!r}, {np.unique(self.k).size} of k={self.k[0]}..{self.k[-1]}, "
            f"error={low:g}..{high:g}, rtol={self.rtol:g})"
        )

    @property
    def error_range(self) -> tuple[float, float]:
        """The least and the greatest error that can be looked up. Chance is a further limit for each k."""
        return float(self.error[-1]), float(self.error[0] if self.lam[0] else self.error.max())

    def edge_length(self, error: ArrayLike, k: ArrayLike) -> Any:
        """The edge length whose Bayes error is `error`, to within twice `rtol` of it.

        Where the stored k are too far apart for that, or their samples too few, it raises a `ValueError`.

        Args:
            error: the Bayes error, within `error_range`.
            k: the number of classes, from the first stored one to the last. It broadcasts against `error`.

        Returns:
            λ, in the broadcast shape; scalars give a scalar.
        """
        error, k = self._cells(error, k)
        lam, _, spread, gap_error = self.read(error, k)
        few = "was built from too few samples", "build it with a larger least error, or on more devices"
        sparse = "has its k too far apart", "build it with more values of k"
        for miss, (cause, remedy) in ((2 * spread, few), (gap_error, sparse)):
            if (miss > TOLERANCES * self.rtol).any():
                worst = miss.argmax()
                raise ValueError(
                    f"the table {cause} near k = {checks.show(k.flat[worst])}: an error of {error.flat[worst]:g} may "
                    f"be off by about {100 * miss.flat[worst]:.2g}% of itself; {remedy}, or use solve_edge_length"
                )
        return lam[()]

    def edge_length_stderr(self, error: ArrayLike, k: ArrayLike) -> Any:
        """The uncertainty of `edge_length`.

        Args:
            error, k: as in `edge_length`.

        Returns:
            The standard error of λ. Between the stored k it includes the likely error of interpolation.
        """
        _, slope, spread, gap_error = self.read(*self._cells(error, k))
        return (slope * np.hypot(spread, gap_error))[()]

    def _cells(self, error: ArrayLike, k: ArrayLike) -> tuple[Floats, Floats]:
        error, k = checks.error_cells(error, checks.classes(k))
        low, high = self.error_range
        for name, values, least, most in (("k", k, self.k[0], self.k[-1]), ("error", error, low, high)):
            inside = (values >= least * (1 - 1e-15)) & (values <= most * (1 + 1e-15))
            rule = f"within the table, {checks.show(least)} to {checks.show(most)} (solve_edge_length needs none)"
            checks.require(name, values, inside, rule)
        if self.density.endswith("centers=grid"):
            checks.require(
                "k", k, np.isin(k, self.k), "one of the table's own, as grids of other sizes are unlike"
            )
        return error, k

    def read(self, error: Floats, k: Floats) -> Reading:
        """Interpolates with no check, however large its uncertainty. To look up λ, use `edge_length`.

        Args:
            error, k: float arrays of one shape, within the table.

        Returns:
            λ with its slope and its uncertainties.
        """
        stored, found = np.unique(self.k).astype(float), np.zeros((4, *k.shape))
        above = np.searchsorted(stored, k)
        place = np.where(surplus(error, k) > 0, 2 * above - (stored[above] != k), -1)  # odd between two
        for here in np.unique(place[place >= 0]):
            cells, i = place == here, (here + 1) // 2
            if here % 2:
                first = max(0, min(i - _NEIGHBOURS // 2, stored.size - _NEIGHBOURS))
                found[:, cells] = self._between(stored[first : first + _NEIGHBOURS], error[cells], k[cells])
            else:
                found[:3, cells] = self._along(stored[i], error[cells])
        return Reading(*found)

    @cached_property
    def _lines(self) -> dict[float, Line]:
        return {}

    def _along(self, k: float, error: Floats) -> Floats:
        if k not in self._lines:
            rows = self.k == k
            self._lines[k] = Line(k, self.error[rows], self.lam[rows], self.error_stderr[rows])
        line = self._lines[k]
        return np.stack([line.lam(error), line.slope(error), line.spread(error)])

    def _between(self, stored: Floats, error: Floats, k: Floats) -> Floats:
        """The estimated error of interpolation can vanish by luck, so it is the largest of three at nearby errors."""
        found = self._interpolated(stored, error, k)
        for factor in (1 / _NEARBY, _NEARBY):
            nearby = np.clip(error_of(surplus(error, k) * factor, k), *self.error_range)
            found[3] = np.maximum(found[3], self._interpolated(stored, nearby, k)[3])
        return found

    def _interpolated(self, stored: Floats, error: Floats, k: Floats) -> Floats:
        """Interpolates log λ by a polynomial. Leaving out the first or the last stored k estimates its error."""
        from scipy.interpolate import BarycentricInterpolator

        # Right next to chance the curves are straight, and their own errors would round.
        wanted = surplus(error, k)
        level = np.maximum(wanted, 1e-12)
        errors = error_of(level, stored[:, None])
        lam, slope, spread = np.stack(list(map(self._along, stored, errors)), 1)
        x, at = np.log(np.log(stored)), np.log(np.log(k))

        def through(values: Floats, part: slice = slice(None)) -> Floats:
            weights = BarycentricInterpolator(x[part], np.eye(x[part].size))(at) if x[part].size > 1 else 1.0
            return (weights * values[part].T).sum(1)

        logs = np.log(np.maximum(lam, np.finfo(float).tiny))
        value = through(logs)
        gaps = [np.abs(through(logs, part) - value) for part in (slice(1, None), slice(-1))]
        # Of log λ in log(error), by way of log(surplus), in which the curves are alike.
        powers = np.maximum(slope * errors * level / np.exp(logs), 1e-12) / (error * wanted)
        power = np.exp(through(np.log(powers)))
        lam = np.exp(value) * wanted / level
        nearer = np.where(at < x[1], gaps[1], np.where(at > x[-2], gaps[0], np.minimum(*gaps)))
        # Where a bend passes between the stored curves, the worse gap and the steepest of them count.
        bend = powers.max(0) > _UNLIKE * powers.min(0)
        miss = np.where(bend, np.maximum(*gaps) / powers.min(0), nearer / power)
        return np.stack([lam, lam * power, spread.max(0), _CAUTION * miss])

    def save(self, path: PathLike) -> None:
        """Writes the table as CSV, under `#` lines that say how it was made.

        Args:
            path: the file, which is replaced if it exists.
        """
        FILE.write(path, self, {name: getattr(self, name) for name in FILE.notes})


def load_curves(path: PathLike) -> Curves:
    """Reads a table that `Curves.save` wrote.

    Args:
        path: the file.

    Returns:
        The table.
    """
    return read_table(path, {FILE: from_file})


def from_file(notes: Notes, columns: Columns) -> Curves:
    fields: dict[str, Any] = {name: notes[name] for name in FILE.notes}
    fields |= {name: columns[name] for name in COLUMNS}
    fields["rtol"] = checks.positive("its rtol", float(notes["rtol"].replace(",", ".")))
    fields["k"], fields["seed"] = columns["k"].astype(np.int64), int(notes["seed"])
    return Curves(**fields)
