"""Fits p(x). A split or a slope is kept only on good evidence, since the rest would be memory of single rows."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.twins.disclosure import LEAST_ROWS, in_common_group
from jaxwgks.twins.table import TableSchema
from jaxwgks.twins.trees.bounds import find_bounds
from jaxwgks.twins.trees.features import Amounts, Bound, Features, Predictor, Rows, States, Step, classes_at
from jaxwgks.twins.trees.growing import grown
from jaxwgks.twins.trees.marginal import Marginal
from jaxwgks.twins.trees.reading import present
from jaxwgks.twins.trees.regression import Regression, most_related, regression
from jaxwgks.twins.trees.relations import find_rivals
from jaxwgks.twins.trees.terms import NumberTerms, Terms
from jaxwgks.twins.trees.tree import Tree, ticks_of

_MOST_ROWS = (
    10_000  # A regression and a tree see no more rows, to save time. The margins come from all of them.
)
# The map from scores to values is tuned on this many made rows and draws for each, which fix a share to about 0.004.
_MADE_ROWS, _DRAWS = 8192, 4
# The columns share this many inputs, so that the cost does not grow with their square. Each gets a number in the range.
_ALL_INPUTS, _INPUTS = 4096, (12, 64)
_MOST_LEAVES = 96  # More would slow the made rows, and gain little on the rows that a tree sees.
_ROWS_A_LEAF = 2 * LEAST_ROWS  # For the chances of states. A mean and a deviation take twice as many.
_SPLIT_LEVEL = (
    0.02  # A split must pass a test at this level. A looser one brings made rows nearer to real ones.
)
_FEW_VALUES = 10  # If a column has no more values than this, each is a state.
_STATE_SHARE = 0.1  # Otherwise a value is a state if this share of the rows hold it.
_MOST_OUTPUTS = 4  # A regression predicts only this many of the commonest states.
_MOST_TOLD_APART = 200  # A tree's splits serve this many of the commonest states, and count the rest as one.
_LEAST_RESIDUAL = (
    0.1  # Of their deviation. Smaller residuals count as this large where their logarithm is taken.
)


def _critical(freedom: int) -> float:
    from scipy.special import chdtri

    return float(chdtri(freedom, _SPLIT_LEVEL))


def _standardised(targets: Floats) -> Floats:
    centred = targets - targets.mean(1, keepdims=True)
    return np.asarray(centred / centred.std(1, keepdims=True).clip(np.finfo(float).eps))


def _is_code(x: Floats, categories: Floats) -> bool:
    """Tells whether one of the columns of categories fixes the numbers, as a grade fixes its years of school."""
    values, codes = np.unique(x, return_inverse=True)
    return len(values) <= _MOST_LEAVES and any(
        len(np.unique(own * len(values) + codes)) == len(np.unique(own)) for own in np.fmax(categories, -1)
    )


def _states_of(own: NumberTerms, x: Floats, is_code: bool) -> tuple[Floats, Marginal | None]:
    """Returns each number's state as in `Step.values`, and the distribution of the amounts if there are any."""
    grid = own.relation.grid if own.relation else own.grid
    if (whole := Marginal.of(present(x), grid)) is None:
        return np.full(len(x), np.nan), None
    is_state = whole.masses > (0 if is_code or len(whole.knots) <= _FEW_VALUES else _STATE_SHARE)
    is_amount = ~np.isin(x, whole.knots[is_state]) & ~np.isnan(x)
    return np.where(is_amount, np.inf, x), whole.without(is_state)


def _limits(table: TableSchema, column: int, own: NumberTerms, x: Floats) -> Floats:
    """Returns the range of a column of numbers. A sum may leave that of its knots, unless a shared value ends it."""
    low, high = table.columns[column].limits
    if own.marginal:
        is_free = own.relation and (own.rest is None or not own.marginal.masses[0])
        low = low if is_free else max(low, own.marginal.knots[0] - own.grid.spacing / 2)
        is_free = own.relation and (own.rest is None or not own.marginal.masses[-1])
        high = high if is_free else min(high, own.marginal.knots[-1] + own.grid.spacing / 2)
    if not (x < 0).any():
        low = max(low, 0 if (x == 0).any() else own.grid.spacing / 4)
    return np.array(own.grid.inside(low, high))


class _Fit:
    """Fits the steps in turn, and makes rows with each, so that a later step is tuned to what the earlier ones give."""

    def __init__(self, table: TableSchema, terms: Terms, cells: Floats, labels: Integers, seed: int) -> None:
        self._terms, self._cells = terms, cells
        self._random, self._state = HostRandom(seed, "feature fit"), np.random.RandomState(seed)
        self.priors = np.bincount(labels) / len(labels)
        self._seen = np.argsort(labels[:_MOST_ROWS], kind="stable")
        self._classes, self._categories = labels[self._seen], cells[table.is_category][:, self._seen]
        self._real = Rows(terms, self._classes, len(self.priors))
        made_classes = np.sort(classes_at(self.priors, self._random.uniform(_MADE_ROWS)))
        self._made = Rows(terms, made_classes, len(self.priors))
        self._numbers, self._known = np.empty_like(self._made.cells), self._real.class_terms

    def _regressed(self, rows: Integers, targets: Floats) -> tuple[Integers, Regression, Any]:
        """Returns the inputs, the regression on them, and what a tree sees of these rows."""
        x = self._real.terms[self._known]
        x = x if len(rows) == x.shape[1] else x.take(rows, axis=1)
        chosen = most_related(x, targets, int(np.clip(_ALL_INPUTS // len(self._cells), *_INPUTS)))
        found = regression(x[chosen], targets, self._classes[rows])
        return self._known[chosen], found, ticks_of(np.vstack([found.predictions, x[chosen]]))

    def _tree(self, ticks: Any, targets: Any, **options: Any) -> Tree:
        return grown(ticks, targets, self._state, max_leaf_nodes=_MOST_LEAVES, **options)

    def _states(self, rows: Integers, states: Integers, totals: Integers) -> States:
        """`states` are those of the `rows`, and `totals` count each state in the whole table."""
        counts = np.bincount(states, minlength=len(totals))
        ranks = np.argsort(np.argsort(-counts, kind="stable"))[states]
        outputs = 1 if len(counts) == 2 else min(len(counts), _MOST_OUTPUTS)
        inputs, found, ticks = self._regressed(
            rows, _standardised(1.0 * (ranks == np.arange(outputs)[:, None]))
        )
        targets = np.minimum(ranks, _MOST_TOLD_APART)
        # The likelihood-ratio statistic of a split is twice the entropy that it removes, in nats, over all rows.
        gain = _critical(max(1, targets.max())) / (2 * np.log(2) * len(rows))
        tree = self._tree(
            ticks, targets, criterion="entropy", min_samples_leaf=_ROWS_A_LEAF, min_impurity_decrease=gain
        )
        leaves = tree.leaves(ticks).astype(np.int64)
        chances = np.zeros((leaves.max() + 1, len(counts)))
        np.add.at(chances, (leaves, states), 1)
        # In a large table these rows miss some states, so the scarce ones share their rows as in the whole table.
        if (is_scarce := counts < LEAST_ROWS).any():
            shares = totals[is_scarce] / totals[is_scarce].sum()
            chances[:, is_scarce] = np.outer(chances[:, is_scarce].sum(1), shares)
        return States(_predictor(inputs, found, tree), chances / chances.sum(1, keepdims=True))

    def _amounts(self, rows: Integers, x: Floats, marginal: Marginal, made_rows: Any) -> Amounts:
        scores = marginal.scores(x)[None]
        inputs, found, ticks = self._regressed(rows, scores - scores.mean())
        residuals = found.residuals[0]
        sizes = np.log(np.abs(residuals) + _LEAST_RESIDUAL * residuals.std() + np.finfo(float).eps)
        targets, gain = _standardised(np.array([residuals, sizes])), _critical(2) / (2 * len(rows))
        tree = self._tree(ticks, targets, min_samples_leaf=2 * _ROWS_A_LEAF, min_impurity_decrease=gain)
        leaves = tree.leaves(ticks)
        counts = np.bincount(leaves)
        means = np.bincount(leaves, residuals) / counts
        spreads = np.sqrt(np.bincount(leaves, (residuals - means[leaves]) ** 2) / (counts - 1))
        values = np.repeat(marginal.knots, 2)
        amounts = Amounts(_predictor(inputs, found, tree), np.array([means, spreads]), values, values)
        # The made scores are not exactly normal, so each knot goes to the quantile that they really have.
        made = amounts.draw_scores(self._made, self._random.uniform((_DRAWS, _MADE_ROWS)))
        made = (made[:, made_rows] if made_rows.sum() >= LEAST_ROWS else made).ravel()
        places = marginal.shares.ravel() * (len(made) - 1)
        return replace(amounts, scores=np.interp(places, np.arange(len(made)), np.sort(made)))

    def _targets(self, column: int, own: NumberTerms) -> tuple[Floats, Floats, Marginal | None]:
        """Returns the numbers that the column's step draws, their states, and the distribution of the amounts."""
        x = own.relation.rest(self._cells[column], self._cells) if own.relation else self._cells[column]
        states, marginal = _states_of(own, x, _is_code(x[self._seen], self._categories))
        if own.relation and own.relation.code is not None:
            states[self._cells[column] == own.relation.code] = -np.inf
        # A gap in a parent hides the rest. Such a row borrows a state, so that it does not count as a gap.
        if (is_hidden := np.isnan(states) & ~np.isnan(self._cells[column])).any():
            known = states[~np.isnan(x)]
            states[is_hidden] = known[self._random.below(len(known), is_hidden.sum())]
        return x, states, marginal

    def step(self, column: int, rivals: Integers, limits: Floats, bounds: list[Bound]) -> Step:
        own, x = self._terms[column], self._cells[column]
        is_counted, as_states, marginal = np.asarray(~(self._cells[rivals] == 1).any(0)), x, None
        if isinstance(own, NumberTerms):
            x, as_states, marginal = self._targets(column, own)
        with_amount = np.flatnonzero((is_counted & np.isposinf(as_states) & ~np.isnan(x))[self._seen])
        if marginal is None or len(with_amount) < LEAST_ROWS:
            is_counted, marginal = is_counted & ~np.isposinf(as_states), None
        # The rows of a rare state are left out, so it is neither stored nor made.
        is_counted[is_counted] = in_common_group(np.unique(as_states[is_counted], return_inverse=True)[1])
        values, totals = np.unique(as_states[is_counted], return_counts=True)
        values = values if values.size else np.array([0.0 if rivals.size else np.nan])
        rows, states, amounts = np.flatnonzero(is_counted[self._seen]), None, None
        if len(values) > 1 and rows.size:
            states = self._states(rows, values.searchsorted(as_states[self._seen[rows]]), totals)
        if marginal:
            made = values[states.draw(self._made, self._random.uniform(_MADE_ROWS))] if states else np.inf
            made_rows = np.broadcast_to(np.isposinf(made), _MADE_ROWS)
            amounts = self._amounts(with_amount, x[self._seen[with_amount]], marginal, made_rows)
        step = Step(column, values, states, amounts, rivals, limits, tuple(bounds))

        uniforms = (self._random.uniform(_MADE_ROWS) for _ in itertools.count())
        step.draw(self._terms, self._made, self._numbers, uniforms)
        self._real.add(column, self._cells[column, self._seen])
        place = self._real.places[column]
        self._known = np.append(self._known, np.arange(place.start, place.stop))
        return step


def _predictor(inputs: Integers, found: Regression, tree: Tree) -> Predictor:
    """Returns the predictor without the inputs that neither its slopes nor its tree read."""
    outputs = found.slopes.shape[1]
    is_read = np.append(np.ones(outputs, bool), found.slopes[..., :-1].any((0, 1)))
    is_read[tree.inputs] = True
    nodes = tree.nodes.copy()
    nodes[nodes[:, 0] >= 0, 0] = (np.cumsum(is_read) - 1)[tree.inputs]
    slopes = found.slopes[..., np.append(is_read[outputs:], True)]
    return Predictor(inputs[is_read[outputs:]], np.ascontiguousarray(slopes), found.classes, Tree(nodes))


def fit_features(
    table: TableSchema,
    terms: Terms,
    related: list[int],
    cells: Floats,
    labels: Integers,
    seed: int,
    advance: Callable[[], Any],
) -> Features:
    """Returns p(x), from rows in random order. It calls `advance` once a column.

    Columns with few values are drawn first, since they tend to mark groups. One with more categories than a
    regression could read comes late, and the `related` ones come last.
    """
    free = [j for j in range(len(cells)) if j not in related]
    counts = np.array([len(np.unique(own[:_MOST_ROWS])) for own in cells])
    is_long = table.is_category & (counts > max(_INPUTS))
    order = sorted(free, key=lambda j: (is_long[j], counts[j])) + related
    numbers = {j: own for j, own in enumerate(terms) if isinstance(own, NumberTerms)}
    relations = {j: own.relation for j, own in numbers.items() if own.relation}
    limits = {j: _limits(table, j, own, cells[j]) for j, own in numbers.items()}
    bounds = find_bounds(numbers, limits, cells[:, :_MOST_ROWS], order)
    rivals = find_rivals(cells, np.array([j for j in free if not table.is_category[j]], np.int64), relations)
    fit, steps = _Fit(table, terms, cells, labels, seed), []
    for place, column in enumerate(order):
        earlier = np.array(order[:place], np.int64)
        own = earlier[rivals[column, earlier]]
        steps.append(fit.step(column, own, limits.get(column, np.zeros(0)), bounds.get(column, [])))
        advance()
    return Features(fit.priors, tuple(steps))
