"""The Henze-Penrose bounds on the Bayes error, with their sampling error, and the reasons to withhold them."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.inputs import Features
from jaxwgks.boundary.labelled_tree import Crossings
from jaxwgks.boundary.scaling import Points

_Z = float(ndtri(0.975))  # Each bound holds with a confidence of 97.5%, and so the pair with 95%.
_FEW_EDGES = 20  # With fewer cross edges, their clustering cannot be estimated.
_STRAY_DEGREE = 2.5  # A stray row makes a cluster of all its edges, of which it has about this many.
# The next three come from Gaussian classes of known error; `python -m bench boundary` prints the tables.
_ROWS_A_CLASS, _FEATURES_A_DOUBLING = 500, 2  # d features need 500·2^(d/2) rows a class.
_FREE_STRETCH = 16  # The rule above has this much to spare for features of unequal spread.
_CROSS_EDGES = 100  # With fewer, the count is uncertain by more than a quarter.
_CATEGORY_VARIANCE = 0.25  # That of two equally common values, which are 1 apart.
_BULK = 0.75  # This share of a feature's rows sets its spread when the far ones are ignored.
_ROWS_A_FEATURE = 10  # With fewer, a class's own principal axes differ by chance.
_NULL_VARIANCE = 1e-12  # Below this share of the largest variance, a direction holds only rounding.


def _design_effect(tree: Crossings) -> float:
    """Returns how many times the count varies more than that of independent edges would.

    Edges that share a row cross together, so their covariances are added to the variances.
    """
    if min(tree.crosses.sum(), (~tree.crosses).sum()) < _FEW_EDGES:
        return _STRAY_DEGREE
    share, degrees = float(tree.crosses.mean()), np.bincount(tree.edges.ravel())
    crossing = np.bincount(tree.edges[tree.crosses].ravel(), minlength=len(degrees))
    # This is the sum of (crossing - share·degrees)² over the rows, in whole numbers so that their order is no matter.
    at_rows = (
        int(crossing @ crossing) - 2 * share * int(crossing @ degrees) + share**2 * int(degrees @ degrees)
    )
    return max(1.0, at_rows / (len(tree.edges) * share * (1 - share)) - 1)


def share_stderr(tree: Crossings, n: int) -> float:
    """Returns the standard error of cross_edges/n, for a tree on n rows."""
    share = tree.cross_edges / n
    return math.sqrt(share * (1 - share) * _design_effect(tree) / n)


def henze_penrose(tree: Crossings, n: int, k: int) -> tuple[float, float]:
    """Returns c·(1 - √(1 - r/c)) and r at the two ends of Wilson's interval for r = cross_edges/n.

    Here c = (k - 1)/k, the error of chance.
    """
    chance, share = (k - 1) / k, tree.cross_edges / n
    stderr, weight = share_stderr(tree, n), _Z**2 * _design_effect(tree) / n
    upper = (share + weight / 2 + math.hypot(_Z * stderr, weight / 2)) / (1 + weight)
    lower = min(share**2 / (1 + weight) / upper, chance)  # The product of the two ends is known.
    # This is c·(1 - √(1 - r/c)) without its cancellation.
    low = lower / (1 + math.sqrt(1 - lower / chance)) if lower else 0.0
    return low, min(upper, chance)


def _log_stretch(variances: Floats) -> float:
    """Returns log₂ of how many times as many rows resolve the narrowest spread as would if all were equal."""
    return float(np.log2(variances / variances.min()).sum() / 2)


def _times(ratio: float) -> str:
    return f"{float(f'{ratio:.3g}'):,g}"


def _too_unequal(variances: Floats, names: Sequence[str], spare: float) -> str | None:
    """Names the widest and the narrowest, if the spreads need more than `spare` doublings of the rows."""
    varying = np.flatnonzero(variances > 0)
    if len(varying) < 2 or _log_stretch(variances[varying]) <= spare:
        return None
    narrow, wide = int(varying[variances[varying].argmin()]), int(variances.argmax())
    ratio = math.sqrt(variances[wide]) / math.sqrt(variances[narrow])
    return f"{names[wide]} spreads {_times(ratio)} times as widely as {names[narrow]}, which the tree barely sees"


def _principal_variances(X: Floats, rank: int | None = None) -> Floats:
    """Returns the `rank` largest variances of centred rows, or else all that are more than rounding."""
    along = np.linalg.eigvalsh(X.T @ X / len(X))
    least = _NULL_VARIANCE * along.max()
    return along[along > least] if rank is None else np.maximum(along[-rank:], least or np.finfo(float).tiny)


def _too_stretched(along: Floats, spare: float) -> str | None:
    """Asks the same as `_too_unequal` of the variances along principal axes."""
    if _log_stretch(along) <= spare:
        return None
    return f"{_times(math.sqrt(along.max() / along.min()))} times as widely in one direction as in another"


def _unlike_classes(X: Floats, parts: Sequence[Integers], rank: int, spare: float) -> str | None:
    """Says what pooling hides: a narrow direction that only some classes have, or a tight class in a wide one."""
    each = [_principal_variances(X[rows], rank) for rows in parts if len(rows) >= _ROWS_A_FEATURE * rank]
    for along in each:
        if stretched := _too_stretched(along, spare):
            return f"one class spreads {stretched}"
    if each and (doublings := np.ptp(np.log2(each).sum(1)) / 2) > spare:
        return f"one class spreads {_times(2 ** (doublings / rank))} times as widely as another"
    return None


def _bulk_variances(X: Floats, codes: Integers, parts: Sequence[Integers]) -> Floats:
    """Returns the variances within the classes as a Gaussian's quantile gives them, which far rows cannot inflate."""
    reach = [
        np.quantile(np.abs(column - np.array([np.median(column[rows]) for rows in parts])[codes]), _BULK)
        for column in X.T
    ]
    return np.square(np.array(reach) / float(ndtri((1 + _BULK) / 2)))


def _unequal_spreads(
    X: Floats, codes: Integers, names: Sequence[str], category: str | None, spare: float, deep: bool
) -> str | None:
    """Says which spreads within the classes differ by more than `spare` doublings of the rows make up for.

    The narrowest feature may be the one that tells the classes apart, and the tree sees it last. That may be a
    `category`, if there is one. With `deep` the same is asked of every direction, for features that are
    correlated, of the bulk of the rows, for a feature whose spread comes from a few far ones, and of each class.
    """
    exponent = int(np.frexp(np.abs(X).max())[1])
    X = np.ldexp(X, -exponent)
    first = np.unique(codes, return_index=True)[1]
    X -= X[first][codes]  # A constant then leaves no rounding.
    for column in X.T:
        column -= (np.bincount(codes, column) / np.bincount(codes))[codes]
    variances = np.einsum("ij,ij->j", X, X) / len(X)
    if not variances.any():
        return None
    if unequal := _too_unequal(variances, names, spare):
        return unequal
    if category and exponent > 0:
        step = max(math.ldexp(_CATEGORY_VARIANCE, -2 * exponent), np.finfo(float).tiny)
        wider = np.where(variances > step, variances, 0)
        if unequal := _too_unequal(np.append(wider, step), [*names, category], spare):
            return unequal
    if not deep:
        return None
    if stretched := _too_stretched(along := _principal_variances(X), spare):
        return f"correlated features spread {stretched}"
    parts = np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1])
    bulk = _bulk_variances(X, codes, parts)
    if unequal := _too_unequal(np.where(bulk > _NULL_VARIANCE**2 * variances, bulk, variances), names, spare):
        return f"apart from outlying rows, {unequal}"
    return _unlike_classes(X, parts, along.size, spare)


def _combinations(categories: Floats) -> int:
    """Counts the distinct rows of the categories' codes."""
    combined = np.zeros(len(categories), np.int64)
    for column in categories.T:
        combined = np.unique(combined * len(column) + column.astype(np.int64), return_inverse=True)[1]
    return int(combined.max()) + 1


def caveat(
    features: Features,
    points: Points,
    names: Sequence[str],
    codes: Integers,
    cross: int,
    *,
    scaled: bool,
    tied: bool,
    doubted: bool,
) -> str | None:
    """Returns why the figures may be no bounds, or None if no reason is known.

    Args:
        features, points, names: the features as given and as the tree saw them, and what to call each.
        codes: the class of each row.
        cross: the number of cross edges.
        scaled: whether the features were scaled.
        tied: whether the count depends much on how ties are broken.
        doubted: whether a warning about the data applies.
    """
    values, categorical = features
    varying = values.min(axis=0) < values.max(axis=0)
    d, rows_a_class = int(varying.sum()), len(codes) / (codes.max() + 1)
    spare = math.log2(rows_a_class / _ROWS_A_CLASS) - d / _FEATURES_A_DOUBLING
    allowed, reasons = max(spare, 0) + math.log2(_FREE_STRETCH), []
    if spare < 0:
        reasons.append(f"{rows_a_class:,.0f} rows a class are too few for {d:,} features")
    else:
        # The tree stays within a combination of categories while it can, so each needs rows of its own.
        groups = _combinations(values[:, categorical])
        if math.log2(groups) > allowed:
            reasons.append(
                f"{rows_a_class:,.0f} rows a class are too few for {groups:,} combinations of categories"
            )
        else:
            allowed -= math.log2(groups)
    if not categorical.all() and (spare >= 0 or not scaled):
        numbers = points.coordinates[:, ~categorical[points.feature]]
        of_numbers = [names[j] for j in np.flatnonzero(~categorical).tolist()]
        category = next((names[j] for j in np.flatnonzero(categorical & varying).tolist()), None)
        if unequal := _unequal_spreads(numbers, codes, of_numbers, category, allowed, spare >= 0):
            remedy = "" if scaled else f'; try scale="{"minmax" if category else "standard"}"'
            reasons.append(unequal + remedy)
    if not reasons and doubted:
        reasons.append("repeated rows or one column distort the tree")
    if not reasons and tied:
        reasons.append("many distances are equal, and the bounds are for continuous features")
    if not reasons and cross < _CROSS_EDGES:
        reasons.append(f"{cross} cross edges are too few to rule out chance")
    return f"these data give no bounds on the Bayes error: {'; and '.join(reasons)}" if reasons else None
