"""The Monte Carlo methods. A new one is a file here that defines a `Method`, and an entry in `METHODS`."""

from collections.abc import Iterator

from jaxwgks.base import checks
from jaxwgks.methods import annealing, confusion, extreme, halfspace, orthant, posterior, tilted
from jaxwgks.models import ClassModel
from jaxwgks.sampling.method import Method

# Of those that support a model, `auto` takes the first, or for rare errors the first that reaches them.
METHODS = {
    module.METHOD.name: module.METHOD
    for module in (extreme, orthant, posterior, confusion, tilted, halfspace, annealing)
}


def supporting(model: ClassModel) -> Iterator[Method]:
    """One at a time, since some take work to ask."""
    return (method for method in METHODS.values() if method.supports(model))


def named(name: str, model: ClassModel) -> Method:
    """The method, or for `auto` the first that the model allows."""
    checks.choice("method", name, ["auto", *METHODS])
    if name == "auto":
        return next(supporting(model))
    if not METHODS[name].supports(model):
        others = " or ".join(method.name for method in supporting(model))
        raise ValueError(f"method {name} needs {METHODS[name].needs}; here use {others}")
    return METHODS[name]
