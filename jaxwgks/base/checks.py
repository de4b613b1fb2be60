"""Turns users' arguments into clean NumPy values, or raises a ValueError that names the cause."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxwgks.base.memory import fits_memory as fits_memory

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_CLASSES = 1e15  # exact in float64, and within reach of the quadrature's step
MAX_CELLS = 3 * 10**7  # whose arrays take about 4.5 GB
MAX_PRIORS = 10**6  # classes that each hold a value of their own, such as a prior
POINTS = ("sobol", "random")
MAX_SAMPLES = 2**53  # the last count that float64 holds exactly
_BYTES_A_CELL = 150  # measured, for the refusal's message
_RANK_TOLERANCE = 1e-12  # for each feature; rounding leaves eigenvalues near 1e-16
_SMALLEST_ERROR = float(np.finfo(float).tiny)


def show(value: Any) -> str:
    """Writes a number without the noise of rounding, but never as a whole number that it is not."""
    if isinstance(value, int | np.integer) and abs(int(value)) < 10**20:
        return str(value)
    text = f"{value:.15g}"
    return (
        repr(float(value)).removesuffix(".0") if float(text) != value and float(text).is_integer() else text
    )


def _values_in_ranges(value: Any) -> int:
    """A range costs nothing until it becomes an array. Of lists of lists, the first stands for all."""
    if isinstance(value, range):
        return max(0, -((value.start - value.stop) // value.step))  # len overflows
    if not (isinstance(value, list | tuple) and value):
        return 0
    if range in map(type, value):
        return sum(map(_values_in_ranges, value))
    return len(value) * _values_in_ranges(value[0])


def numbers(name: str, value: Any, *, copy: bool = True) -> Floats:
    if (size := _values_in_ranges(value)) > MAX_CELLS:
        raise ValueError(
            f"{name} holds {size:,} values, and the limit is {MAX_CELLS:,}; ask for fewer at a time"
        )
    try:
        if isinstance(value, range) and max(map(abs, (value.start, value.stop, value.step))) < 2**40:
            return np.arange(value.start, value.stop, value.step, dtype=float)  # no object for each
        array = np.asarray(value)
        if array.dtype.kind not in "iufO" or value is None:
            raise TypeError
        return array.astype(float, copy=copy)
    except (TypeError, ValueError, OverflowError) as error:
        if "Tracer" in type(error).__name__:
            raise ValueError(f"{name} is traced; under jit, vmap or grad use jaxwgks.kernels") from None
        raise ValueError(f"{name} must be a real number or an array of them, not {value!r:.60}") from None


def require(name: str, values: Floats, valid: NDArray[np.bool_], rule: str) -> None:
    if not valid.all():
        raise ValueError(f"{name} must be {rule}; got {show(values[~valid][0])}")


def scalar(name: str, value: Any) -> float:
    array = numbers(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be one number; got shape {array.shape}")
    return float(array)


def positive(name: str, value: Any) -> float:
    number = scalar(name, value)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be positive and finite; got {show(number)}")
    return number


def non_negative(name: str, value: Any) -> float:
    number = scalar(name, value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be finite and at least 0; got {show(number)}")
    return number


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r:.60}")
    return bool(value)


def float_dtype(dtype: Any) -> np.dtype[Any]:
    if not any(np.dtype(kind) == dtype for kind in (np.float64, np.float32)):
        raise ValueError(f"dtype must be float64 or float32; got {dtype!r:.60}")
    return np.dtype(dtype)


def points(name: str, value: Any, width: int | None = None) -> Floats:
    """Checks that the value is rows of finite features."""
    x = numbers(name, value, copy=False)
    if x.ndim != 2 or x.shape[1] != (width or x.shape[1] or 1):
        raise ValueError(f"{name} must have shape (rows, {width or 'features'}); got {x.shape}")
    if not (finite := np.isfinite(x).all(1)).all():
        raise ValueError(f"{name} must be finite; row {finite.argmin()} is not")
    return x


def count(name: str, value: Any, least: int = 1, most: int = MAX_SAMPLES) -> int:
    """Checks that the value is a whole number, which may be written as a float such as 1e6."""
    number: Any = scalar(name, value)
    if np.asarray(value).dtype.kind in "iu" or isinstance(value, int):
        number = int(value)  # past 2**53 a float has lost the last digits
    if not (least <= number <= most and number % 1 == 0):
        raise ValueError(f"{name} must be a whole number from {least:,} to {most:,}; got {show(number)}")
    return int(number)


def distinct(name: str, values: ArrayLike) -> list[float]:
    """Returns one number or several, in rising order and without repeats."""
    array = numbers(name, values)
    if array.ndim > 1 or not array.size:
        raise ValueError(f"{name} must be a number or a list of some; got shape {array.shape}")
    return np.unique(array).tolist()


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value


def classes(k: ArrayLike) -> Floats:
    values = numbers("k", k)
    valid = (values >= 2) & (values <= MAX_CLASSES) & (values == np.floor(values))
    if not valid.all():  # shown as given, since a large integer has been rounded
        given = values if isinstance(k, range) else np.asarray(k)
        require("k", given, valid, f"a whole number of classes from 2 to {MAX_CLASSES:.0e}")
    return values


def edge_lengths(lam: ArrayLike) -> Floats:
    lam = numbers("lam", lam)
    require("lam", lam, (lam >= 0) & (lam < np.inf), "finite and at least 0")
    return lam


def priors(values: ArrayLike | None, k: Floats | int, name: str = "priors") -> Floats | None:
    if values is None:
        return None
    if np.ndim(k):
        raise ValueError(f"{name} need a scalar k; got k of shape {np.shape(k)}")
    if k > MAX_PRIORS:
        raise ValueError(f"{name} work for k up to {MAX_PRIORS:,}; got k = {show(k)}")
    values = numbers(name, values)
    if values.shape != (k,):
        raise ValueError(f"{name} must be {show(k)} numbers, one each; got shape {values.shape}")
    require(name, values, values >= _SMALLEST_ERROR, "positive (leave out what never occurs)")
    total = math.fsum(values)
    if abs(total - 1) > 1e-6:
        raise ValueError(f"{name} must sum to 1; they sum to {total:.9g}, so divide them by that")
    return values if abs(total - 1) < 1e-15 else values / total  # so that a second pass changes nothing


def cost_matrix(cost: ArrayLike, k: int) -> Floats:
    """Checks a matrix whose entry [c, j] is the cost of predicting j for a row of class c."""
    matrix = numbers("cost", cost)
    if matrix.shape != (k, k):
        raise ValueError(
            f"cost must have shape ({k}, {k}), a row for each true class and a column for each prediction; "
            f"got {matrix.shape}"
        )
    require("cost", matrix, np.abs(matrix) < 1e100, "finite, and under 1e100 in size")
    return matrix


def covariance(name: str, value: ArrayLike) -> Floats:
    """Returns a symmetric positive semi-definite matrix, without the asymmetry that rounding leaves."""
    matrix = numbers(name, value)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{name} must be a square matrix; got shape {matrix.shape}")
    require(name, matrix, np.isfinite(matrix), "finite")
    scaled = _unit_diagonal(matrix)
    if np.abs(scaled - scaled.T).max() > 1e-6:
        raise ValueError(f"{name} must be symmetric")
    if np.linalg.eigvalsh(scaled)[0] < -_RANK_TOLERANCE * len(matrix):
        raise ValueError(f"{name} must be positive semi-definite, but has a negative eigenvalue")
    return (matrix + matrix.T) / 2


def rank(cov: Floats) -> int:
    """Returns the rank of a covariance, whatever the units of its features."""
    return int((np.linalg.eigvalsh(_unit_diagonal(cov)) > _RANK_TOLERANCE * len(cov)).sum())


def _unit_diagonal(matrix: Floats) -> Floats:
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = scale.max() or 1
    return matrix / scale / scale[:, None]


def chance(k: Any, weights: Floats | None) -> Any:
    """Returns the error of always guessing the likeliest class."""
    return (k - 1) / k if weights is None else math.fsum(np.delete(weights, weights.argmax()))


def chance_margins(chance: Any, eps: float) -> tuple[Any, Any]:
    """Returns the range of errors that mean `chance`: in floating point, 0.1 is not 1 - 0.9."""
    return chance - 2 * eps * chance / (chance + 1e-4), chance + 2 * eps


def is_at(error: Any, top: Any) -> Any:
    """Tells whether a float64 error means `top`, the error at λ = 0."""
    return error >= chance_margins(top, float(np.finfo(float).eps))[0]


def cells(name: str, values: Floats, k: Floats) -> tuple[Floats, Floats]:
    """Broadcasts the two arrays against each other."""
    try:
        shape = np.broadcast_shapes(values.shape, k.shape)
    except ValueError:
        raise ValueError(
            f"{name} of shape {values.shape} does not broadcast against k of shape {k.shape}; "
            "for a grid pass k[:, None]"
        ) from None
    grid_size(math.prod(shape))
    return np.broadcast_to(values, shape), np.broadcast_to(k, shape)


def grid_size(size: int) -> None:
    if size > MAX_CELLS:
        raise ValueError(
            f"a grid of {size:,} cells needs about {size * _BYTES_A_CELL / 1e9:,.0f} GB, and the limit is "
            f"{MAX_CELLS:,} cells; run it in slices, which give the same numbers"
        )


def error_cells(error: ArrayLike, k: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Broadcasts target errors against k, and checks that each lies in (0, chance]."""
    error, k = cells("error", numbers("error", error), k)
    limit = np.broadcast_to(chance(k, weights), k.shape)
    valid = (error >= _SMALLEST_ERROR) & (error <= chance_margins(limit, float(np.finfo(float).eps))[1])
    if not valid.all():
        got, most, classes = (show(v[~valid][0]) for v in (error, limit, k))
        floor = f", and at least {_SMALLEST_ERROR:.1e}" if 0 < float(got) < _SMALLEST_ERROR else ""
        given = f"k = {classes}" if weights is None else "these priors"
        raise ValueError(f"error must lie in (0, {most}], which is chance for {given}{floor}; got {got}")
    return error, k


def kind_of_points(value: Any) -> str:
    """Checks the kind of points that a call samples."""
    return choice("points", value, POINTS)
