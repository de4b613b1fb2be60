"""Fits both parts of a twin with scikit-learn, and copies what it found into plain arrays."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.twins.trees.calibration import log_softmax
from jaxwgks.twins.trees.features import SUM_SHIFT, ColumnModel, PooledTree, Ranks, Tree, ranked, with_sum
from jaxwgks.twins.trees.rows import places_in_class
from jaxwgks.twins.trees.scores import MOST_LEAVES, Booster, Design, Scores
from jaxwgks.twins.trees.table import Levels, TableSchema

Advance = Callable[[], Any]  # It tells a progress bar of one more step.

_MOST_COLUMN_TREES = 6  # This many lower the AUC of a small table by about 0.03.
_TREE_SHARE = 0.7  # Each of several trees is grown on this share of the rows, so that they differ.
_RIDGE_ROWS = 1.0  # This small ridge keeps the regression solvable where a column is a copy of another.
_SUM_RANGE = 2**20  # A weighted sum stays within this, so that scikit-learn's float32 holds it exactly.
FOLDS = 5  # Each fit then sees most of the rows, at the cost of five fits.
_ROWS_A_LEAF = 10  # Fewer would copy real rows, and more would blur the columns' dependence.
# A column's tree is grown on no more rows, to save time. All the rows then fill its leaves.
MOST_TREE_ROWS = 8000
_MOST_INPUTS = 32  # A column's tree reads no more columns, so that the cost does not grow with their square.
_MOST_TARGETS = 32  # A tree tries to tell this many categories apart, and counts the rarer ones as one.
_ONE_SPLIT_ROWS = 20_000  # From here on one held-out fifth is precise enough, and saves five fits.
# Boosting grows a tree for each class in each round, so many classes get fewer rounds.
_ROUNDS, _LEAST_ROUNDS, _MOST_TREES = 100, 20, 2000
_SHRINK_ROWS = 10  # A category's mean leans on the overall mean as if that were this many more rows.
_WEIGHT_PENALTY = 0.1  # This keeps the two weights finite where the held-out classes are separable.
_SIGNIFICANCE = 0.005  # Labels that are pure noise get a score no more often than this.


def _ranks(own: Levels, n_levels: int, targets: Floats) -> Levels:
    """Orders categories along the first principal axis of their mean (rows, t) targets.

    A threshold on the rank then parts the categories about as well as the best subset would.
    """
    counts = np.bincount(own, minlength=n_levels)
    sums = np.column_stack([np.bincount(own, target - target.mean(), n_levels) for target in targets.T])
    means = sums / (counts + _SHRINK_ROWS)[:, None]
    axis = np.linalg.eigh(means.T * counts @ means)[1][:, -1]
    return np.argsort(np.argsort(means @ axis, kind="stable")).astype(np.int32)


def _category_ranks(table: TableSchema, levels: Levels, targets: Floats) -> Ranks:
    pairs = enumerate(zip(table.columns, levels, strict=False))
    return {j: _ranks(own, column.n_levels, targets) for j, (column, own) in pairs if not column.is_number}


def _commonest(codes: Any) -> Integers:
    """Returns the codes numbered from the commonest down, with all beyond `_MOST_TARGETS` as one."""
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(np.minimum(places, _MOST_TARGETS - 1)[codes])


def _indicators(codes: Integers) -> Floats:
    return np.asarray(np.eye(codes.max() + 1)[codes])


def _number_targets(own: Levels) -> Floats:
    """Returns each row's quantile in its column, and beside it whether it is a gap, if any is."""
    counts = np.bincount(own[own > 0], minlength=1)
    quantiles = ((np.cumsum(counts) - counts / 2) / max(int(counts.sum()), 1))[own]
    return quantiles[:, None] if own.all() else np.column_stack([np.where(own > 0, quantiles, 0.5), own == 0])


def _most_related(inputs: Levels, targets: Floats) -> Integers:
    """Returns the places of the `_MOST_INPUTS` inputs that correlate most with the targets."""
    if len(inputs) <= _MOST_INPUTS:
        return np.arange(len(inputs))
    covariances = inputs @ (targets - targets.mean(0))
    strength = (covariances**2).sum(1) / inputs.var(1).clip(np.finfo(float).eps)
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _sum_weights(inputs: Levels, targets: Floats) -> Integers:
    """Returns fixed-point weights that predict the targets' first principal component by ridge regression.

    A small tree can read only a few columns on its way to a leaf. Their weighted sum lets it use them all at once.
    """
    centered, spread = targets - targets.mean(0), inputs.std(1).clip(np.finfo(float).eps)
    z = (inputs - inputs.mean(1, keepdims=True)) / spread[:, None]
    slopes = np.linalg.solve(z @ z.T + _RIDGE_ROWS * np.eye(len(z)), z @ centered)
    weights = slopes @ np.linalg.eigh(slopes.T @ z @ centered)[1][:, -1] / spread
    reach = np.abs(weights) @ np.maximum(inputs.max(1), 1)
    return np.round(weights * (_SUM_RANGE * 2**SUM_SHIFT / reach if reach else 0)).astype(np.int64)


def _grown(table: TableSchema, levels: Levels, column: int, random_state: int) -> Tree:
    """Returns the tree that predicts one column from those before it."""
    if not column:
        return Tree(
            np.zeros(0, int), {}, np.zeros(0, int), np.array([-1]), np.zeros(1, int), np.zeros((1, 2), int)
        )
    trees, own = import_extra("sklearn.tree", "study"), levels[column]
    wanted: Any
    if table.columns[column].is_number:
        kind, wanted = trees.DecisionTreeRegressor, (targets := _number_targets(own))
    else:
        kind, wanted = trees.DecisionTreeClassifier, _commonest(own)
        targets = _indicators(wanted)
    ranks = _category_ranks(table, levels[:column], targets)
    earlier = ranked(levels, np.arange(column), ranks)
    inputs = _most_related(earlier, targets)
    weights = _sum_weights(earlier[inputs], targets)
    with warnings.catch_warnings():  # Many categories in few rows do no harm here.
        warnings.filterwarnings("ignore", "The number of unique classes")
        found = kind(min_samples_leaf=_ROWS_A_LEAF, random_state=random_state).fit(
            with_sum(earlier[inputs], weights).T, wanted
        )
    nodes = found.tree_
    return Tree(
        inputs,
        {j: ranks[j] for j in inputs.tolist() if j in ranks},
        weights,
        nodes.feature.clip(-1).astype(int),
        np.floor(nodes.threshold).astype(int),
        np.column_stack([nodes.children_left, nodes.children_right]).astype(int),
    )


def grow_trees(table: TableSchema, levels: Levels, random_state: int, advance: Advance) -> list[list[Tree]]:
    """Returns the trees of each column, from the first `MOST_TREE_ROWS` rows. The label takes no part.

    A large table gets one tree a column. A small one gets several, each from a random part of the rows.
    """
    n, random = min(levels.shape[1], MOST_TREE_ROWS), HostRandom(random_state, "tree rows")
    count = min(MOST_TREE_ROWS // n, _MOST_COLUMN_TREES)
    size = n if count == 1 else math.ceil(_TREE_SHARE * n)
    parts, trees = [levels[:, random.permutation(n)[:size]] for _ in range(count)], []
    for column in range(len(levels)):
        trees.append([_grown(table, part, column, random_state) for part in parts])
        advance()
    return trees


def feature_model(trees: list[list[Tree]], levels: Levels) -> tuple[ColumnModel, ...]:
    """Returns p(x), with the given rows in the leaves of each column's trees."""
    return tuple(tuple(PooledTree.of(tree, levels, j) for tree in own) for j, own in enumerate(trees))


class _Classifiers:
    """A logistic regression and boosted trees, fitted to the same rows."""

    def __init__(
        self, table: TableSchema, design: Design, levels: Levels, labels: Integers, k: int, state: int
    ) -> None:
        self._design, self._k = design, k
        self._ranks = _category_ranks(table, levels, _indicators(_commonest(labels)))
        self._linear = import_extra("sklearn.linear_model", "study").LogisticRegression(max_iter=200)
        self._boosted = import_extra("sklearn.ensemble", "study").HistGradientBoostingClassifier(
            max_iter=int(np.clip(_MOST_TREES // k, _LEAST_ROUNDS, _ROUNDS)),
            max_leaf_nodes=MOST_LEAVES,
            min_samples_leaf=int(
                np.clip(len(labels) // 20, 2, 20)
            ),  # It is the usual 20 unless the table is tiny.
            l2_regularization=1.0,  # Without it the leaves of a rare class diverge.
            early_stopping=False,
            random_state=state,
        )
        with warnings.catch_warnings():  # A score short of its optimum gives an exact posterior all the same.
            warnings.simplefilter("ignore", import_extra("sklearn.exceptions", "study").ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            self._linear.fit(design.matrix(levels), labels)
            self._boosted.fit(self._ranked(levels), labels)
        self._log_shares = np.log(np.unique(labels, return_counts=True)[1] / len(labels))

    def _ranked(self, levels: Levels) -> Floats:
        return ranked(levels, np.arange(len(levels)), self._ranks).T.astype(float)

    def _logits(self, levels: Levels) -> list[Floats]:
        """Returns each classifier's (classes, rows) scores."""
        both = (self._linear, self._design.matrix(levels)), (self._boosted, self._ranked(levels))
        each = (model.decision_function(inputs).T for model, inputs in both)
        return [np.stack([0 * raw, raw]) if raw.ndim == 1 else raw for raw in each]

    def evidence(self, levels: Levels) -> Floats:
        """Returns each classifier's log p(c | x) - log p(c) as (2, k, rows), with 0 for a class that it never saw."""
        result = np.zeros((2, self._k, levels.shape[1]))
        for own, logits in zip(result, self._logits(levels), strict=True):
            own[self._linear.classes_] = log_softmax(logits) - self._log_shares[:, None]
        return result

    def scores(self, weights: Floats, probe: Levels) -> Scores:
        """Returns the weighted sum of the two, checked against scikit-learn's own on the `probe` rows."""
        coefficients = np.zeros((self._design.widths.sum(), self._k))
        coefficients[:, -len(self._linear.coef_) :] = weights[0] * self._linear.coef_.T
        by_class = zip(*self._boosted._predictors, strict=True) if weights[1] else ()
        boosters = tuple(_booster([tree.nodes for tree in trees], weights[1]) for trees in by_class)
        scores = Scores(self._design, coefficients, self._ranks, boosters)
        # scikit-learn has no public way to read its boosted trees. Only the intercepts may differ.
        if np.ptp(scores(probe) - np.tensordot(weights, self._logits(probe), 1), axis=1).max() > 1e-6:
            raise RuntimeError("this version of scikit-learn stores its boosted trees in an unknown way")
        return scores


def _booster(trees: list[Any], weight: float) -> Booster:
    """Copies the node arrays of scikit-learn's trees into a `Booster`."""
    splits, leaf_values = [], np.zeros((len(trees), MOST_LEAVES))

    def copy(tree: int, node: int, first_leaf: int) -> int:
        """Copies a subtree whose leaves are numbered from `first_leaf`, and returns the next free number."""
        fields = trees[tree][node]
        if fields["is_leaf"]:
            leaf_values[tree, first_leaf] = weight * fields["value"]
            return first_leaf + 1
        middle = copy(tree, fields["left"], first_leaf)
        splits.append((tree, fields["feature_idx"], int(fields["num_threshold"]), 2**middle - 2**first_leaf))
        return copy(tree, fields["right"], middle)

    for tree in range(len(trees)):
        copy(tree, 0, 0)
    return Booster(np.array(splits, np.int64).reshape(-1, 4), leaf_values)


def _stacked(evidence: Floats, labels: Integers, priors: Floats) -> tuple[Floats, Integers]:
    """Returns the two classifiers' non-negative weights by held-out likelihood, and the combined rule's
    predictions.

    Both weights are 0 unless a likelihood-ratio test finds the gain over the priors alone to be real.
    """
    from scipy.optimize import minimize
    from scipy.special import chdtri

    k, n = evidence.shape[1:]
    own, log_priors = (labels, np.arange(n)), np.log(priors)[:, None]

    def log_posteriors(weights: Floats) -> Floats:
        return log_softmax(np.tensordot(weights, evidence, 1) + log_priors)

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_p = log_posteriors(weights)
        residuals = np.exp(log_p)
        residuals[own] -= 1
        penalty = _WEIGHT_PENALTY * weights
        gradient = evidence.reshape(2, k * n) @ residuals.ravel() + penalty
        return float(penalty @ weights / 2 - log_p[own].sum()), gradient

    found = minimize(loss, np.full(2, 0.5), jac=True, bounds=[(0, None)] * 2, method="L-BFGS-B")
    is_real = 2 * (loss(np.zeros(2))[0] - found.fun) > chdtri(2, _SIGNIFICANCE)
    weights = found.x if is_real else np.zeros(2)
    return weights, log_posteriors(weights).argmax(0)


class FittedScores(NamedTuple):
    """The fitted scores, and for each held-out row whether the combined rule got it wrong."""

    scores: Scores
    mistakes: Any


def folds_of(labels: Integers) -> Integers:
    """Returns a fold for each of some shuffled rows, even within each class. A class's first row is in fold 0."""
    return places_in_class(labels) % FOLDS


def fit_scores(
    table: TableSchema, levels: Levels, labels: Integers, random_state: int, advance: Advance
) -> FittedScores:
    """Returns the scores for p(y | x), from rows in random order. It calls `advance` at most `FOLDS` + 1 times."""
    n, k, design, folds = len(labels), int(labels.max()) + 1, Design.of(table, levels), folds_of(labels)

    def fitted(rows: Any) -> _Classifiers:
        classifiers = _Classifiers(table, design, levels[:, rows], labels[rows], k, random_state)
        advance()
        return classifiers

    if n >= _ONE_SPLIT_ROWS and (held_out := folds == FOLDS - 1).any():  # This leaves every class a row.
        final = fitted(~held_out)
        evidence = final.evidence(levels[:, held_out])
    else:
        held_out, evidence = np.ones(n, bool), np.zeros((2, k, n))
        for fold in np.unique(folds):
            if len(np.unique(labels[folds != fold])) > 1:
                evidence[:, :, folds == fold] = fitted(folds != fold).evidence(levels[:, folds == fold])
        final = fitted(held_out)
    weights, predicted = _stacked(evidence, labels[held_out], np.bincount(labels) / n)
    return FittedScores(final.scores(weights, levels[:, :256]), predicted != labels[held_out])
