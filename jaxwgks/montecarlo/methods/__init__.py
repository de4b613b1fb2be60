"""The Monte Carlo methods. A new one is a file here that defines a `Method`, and an entry in `METHODS`."""

from jaxwgks.montecarlo.methods import (
    annealing,
    confusion,
    extreme,
    genz,
    halfspace,
    orthant,
    paths,
    posterior,
    tilted,
)

# `engine.choice` takes the cheapest that can deliver, and of equally cheap ones the first.
METHODS = {
    module.METHOD.name: module.METHOD
    for module in (extreme, orthant, posterior, confusion, paths, genz, tilted, halfspace, annealing)
}
