"""Matches the rows of a Series or a DataFrame of predictions to the rows of X, by their index."""

from typing import Any

import numpy as np

_SIGMAS = 4.0  # so that a model which only guesses is refused once in 30,000 times
_REMEDY = "give them the index of X, or give an array in the order of X"


def index_of(table: Any) -> Any:
    """Returns the index of a pandas Series or DataFrame, or None for anything else."""
    return table.index if hasattr(table, "iloc") else None


def counts_rows(index: Any) -> bool:
    """Tells whether an index is 0, 1, 2, …, which is also what pandas gives to rows that came without one."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def is_shuffled(index: Any) -> bool:
    """Tells whether an index holds the numbers of its rows, out of order."""
    return index.dtype.kind in "iu" and not counts_rows(index) and counts_rows(index.sort_values())


def aligned(predictions: Any, index: Any) -> Any:
    """Returns the predictions for the rows of X, in its order. `index` is that of X, or None for an array."""
    own = index_of(predictions)
    if own is None or (index is not None and own.equals(index)):
        return predictions
    if index is None:
        if is_shuffled(own):
            raise ValueError(
                "the predictions' index is out of order, and X is an array without one; pass their sort_index() "
                "if the index numbers the rows of X, or their to_numpy() if they are in the order of X"
            )
        return predictions
    if not (own.is_unique and index.is_unique):
        raise ValueError(
            f"the predictions cannot be matched to the rows of X by an index with repeats; {_REMEDY}"
        )
    places = own.get_indexer(index)
    if (places < 0).any():
        lacking = index[places < 0].tolist()[0]
        raise ValueError(f"the predictions have no row with the index {lacking!r:.40}; {_REMEDY}")
    return predictions.iloc[places]


def may_be_in_order(predictions: Any, index: Any) -> bool:
    """Tells whether their index may only be the one that pandas gave them, while that of X is a shuffle of it."""
    own = index_of(predictions)
    return (
        own is not None
        and index is not None
        and len(own) == len(index)
        and counts_rows(own)
        and is_shuffled(index)
    )


def require_no_better_order(by_index: Any, in_order: Any) -> None:
    """Takes the excess errors under both readings. Only the right one can do clearly better than the other."""
    if by_index.value - in_order.value > _SIGMAS * np.hypot(by_index.stderr, in_order.stderr):
        raise ValueError(
            f"the predictions are numbered from 0, and fit the rows of X in its order but not by its index; {_REMEDY}"
        )
