"""The solvers. A new one is a file here with a subclass of `Solver`, and an entry in `SOLVERS`."""

from jaxwgks.curves.solvers.descent import Descent
from jaxwgks.curves.solvers.multisection import Multisection
from jaxwgks.curves.solvers.newton import Newton
from jaxwgks.curves.solvers.solver import Solver

# What `solver=` may name. Each solver of a chain starts from the root of the one before.
SOLVERS: dict[str, tuple[Solver, ...]] = {
    "gradient": (Descent(), Newton()),
    "multisection": (Multisection(),),
}
