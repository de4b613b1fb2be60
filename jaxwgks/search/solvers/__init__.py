"""The solvers. A new one is a file here with a subclass of `Solver`, and an entry in `SOLVERS`."""

from jaxwgks.search.solvers.descent import Descent
from jaxwgks.search.solvers.multisection import Multisection
from jaxwgks.search.solvers.newton import Newton
from jaxwgks.search.solvers.solver import Solver

# What `solver=` may name. Each solver of a chain starts from the root of the one before.
SOLVERS: dict[str, tuple[Solver, ...]] = {
    "gradient": (Descent(), Newton()),
    "multisection": (Multisection(),),
}
