"""What the Bayes rule makes of samples."""

from typing import Any, NamedTuple

from jaxwgks.base.lazy import Array, jnp


class Decision(NamedTuple):
    """For c cells and n samples. XLA leaves out whatever a method does not use."""

    label: Array  # (c, n) or (1, n)
    winner: Array  # (c, n); a tie goes to the lower class
    odds: Array  # (c, n): against the winner; NaN if a score was
    likelihoods: Any = None  # (c, k, n): each class's posterior over the winner's, where they are kept

    @property
    def risk(self) -> Array:
        """1 minus the largest posterior."""
        return self.odds / (1 + self.odds)

    def is_class(self, which: Array) -> Array:
        """Returns a (c, k, n) mask that marks the given class of each sample."""
        return jnp.arange(self.likelihoods.shape[1], dtype=which.dtype)[None, :, None] == which[:, None]

    @property
    def risk_by_class(self) -> Array:
        """(c, k, n) shares of `risk`. Class j's error is the mean of its share over π_j."""
        return jnp.where(self.is_class(self.winner), 0, self.likelihoods / (1 + self.odds[:, None]))


def decision_of(scores: Array, label: Array) -> Decision:
    """Makes the decisions from (c, k, n) log posteriors."""
    likelihoods = jnp.exp(scores - scores.max(1, keepdims=True))
    return Decision(label, scores.argmax(1).astype(label.dtype), likelihoods.sum(1) - 1, likelihoods)
