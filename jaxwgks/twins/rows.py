"""The rows of a twin, in blocks that the seed and the block's number fix.

Each block reads its own stream of *candidates*: rows of p(x), each with a class drawn from its posterior. For exact
class counts, a candidate takes the block's next free row of its class, and is dropped if there is none. That is
rejection sampling, and yet it wastes few candidates.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.base.random.shuffle import dealt, new_deck
from jaxwgks.base.random.streams import named_stream
from jaxwgks.data.rows import checked_counts
from jaxwgks.data.source import Request
from jaxwgks.twins.calibration import LabelModel
from jaxwgks.twins.model import TableModel, log_softmax

BLOCK_ROWS = 2**13  # Stored recipes depend on this.
_MOST_AT_ONCE = 2**14  # This many candidates bound the memory. The number has no effect on the rows.
_SPARE = 64  # Candidates beyond the expected need save a block some rounds of a few rows each.
_MOST_DROPPED = 1e9  # This many candidates take about an hour.


class MadeRows(NamedTuple):
    """Rows of a twin: their (columns, rows) cells, their (k, rows) scores, and their labels after and before
    noise.
    """

    cells: Floats
    scores: Floats
    labels: Integers
    clean_labels: Integers

    def at(self, index: Any) -> "MadeRows":
        return MadeRows._make(field[..., index] for field in self)


def _joined(parts: list[MadeRows]) -> MadeRows:
    return MadeRows(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))


def _chosen(probabilities: Floats, uniforms: Floats) -> Integers:
    """Draws an outcome for each column of (k, rows) probabilities. One of probability 0 is never drawn."""
    edges = np.cumsum(probabilities, axis=0)
    return np.asarray((edges[:-1] <= uniforms * edges[-1]).sum(0))


def places_in_class(labels: Integers) -> Integers:
    """Counts for each row the earlier rows that have its label."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    places = np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places


class TableDraw:
    """The data set that a request asks for."""

    def __init__(self, model: TableModel, label_model: LabelModel, request: Request) -> None:
        n = request.n
        self._model, self._label_model = model, label_model
        # With n in its name, a stream gives a training set and a test set of another size no common rows.
        self._seed, self._name = request.seed, f"twin{request.stream} {n or 'endless'}"
        self.n: Any = n or math.inf
        self._deck = None
        if request.stratify and n:
            counts = checked_counts(label_model.priors, n)
            self._deck = new_deck(named_stream(self._seed, f"{self._name} shuffle"), counts)
        if (dropped := (label_model.weights.max() - 1) * (n or BLOCK_ROWS)) > _MOST_DROPPED:
            raise ValueError(
                f"these priors make class {label_model.weights.argmax()} {label_model.weights.max():,.0f} times as "
                f"common as in the fit, so about {dropped:.1e} rows would be drawn and dropped; ask for fewer rows"
            )
        self._latest: tuple[int, MadeRows] | None = None

    def _candidates(self, random: HostRandom, expected: float) -> tuple[MadeRows, Floats]:
        """Returns the stream's next candidates, each with a uniform value to accept it by."""
        count, d = min(math.ceil(expected) + _SPARE, _MOST_AT_ONCE), self._model.n_uniforms
        # A candidate's values are adjacent in the stream, so the count does not change any candidate.
        uniforms = random.uniform((count, d + 3)).T
        for_class, for_noise, for_acceptance = uniforms[d:]
        cells, scores = self._model.draw(uniforms[:d])
        clean = _chosen(np.exp(log_softmax(self._label_model.calibration.logits(scores))), for_class)
        labels = _chosen(self._label_model.transitions.T[:, clean], for_noise)
        return MadeRows(cells, scores, labels, clean), for_acceptance

    def _independent(self, random: HostRandom, size: int) -> MadeRows:
        weights, parts = self._label_model.weights, []
        while size:
            rows, uniforms = self._candidates(random, size * weights.max())
            accepted = np.flatnonzero(uniforms < weights[rows.clean_labels] / weights.max())[:size]
            parts.append(rows.at(accepted))
            size -= len(accepted)
        return _joined(parts)

    def _with_classes(self, random: HostRandom, classes: Integers) -> MadeRows:
        lacking, parts = np.bincount(classes, minlength=self._model.k), []
        while lacking.any():
            rows, _ = self._candidates(random, (lacking / self._label_model.calibration.priors).max())
            parts.append(rows.at(places_in_class(rows.clean_labels) < lacking[rows.clean_labels]))
            lacking = lacking - np.bincount(parts[-1].clean_labels, minlength=len(lacking))
        rows, source = _joined(parts), np.empty(len(classes), np.int64)
        source[np.argsort(classes, kind="stable")] = np.argsort(rows.clean_labels, kind="stable")
        return rows.at(source)

    def _block(self, first: int) -> MadeRows:
        if self._latest is None or self._latest[0] != first:
            random, size = HostRandom(self._seed, f"{self._name} {first}"), min(BLOCK_ROWS, self.n - first)
            if self._deck is None:
                self._latest = first, self._independent(random, size)
            else:
                self._latest = first, self._with_classes(random, dealt(self._deck, first + np.arange(size)))
        return self._latest[1]

    def rows(self, start: int, stop: int) -> MadeRows:
        """Returns the rows from `start` up to `stop`, or up to the end, in new arrays."""
        firsts = range(start - start % BLOCK_ROWS, min(stop, self.n), BLOCK_ROWS)
        return _joined(
            [self._block(first).at(slice(max(start - first, 0), stop - first)) for first in firsts]
        )
