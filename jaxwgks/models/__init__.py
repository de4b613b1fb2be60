"""Class models: k, priors, centres and densities, and whatever can be worked out from them.

A new kind is one subclass of `ClassModel` in a file of its own, and one entry in `KINDS`.
"""

from jaxwgks.models.gaussians import Gaussians
from jaxwgks.models.independent import IndependentSimplex
from jaxwgks.models.model import ClassModel
from jaxwgks.models.student import StudentSimplex
from jaxwgks.models.white import WhiteSimplex

# The first that fits is taken, and the last fits anything.
KINDS: tuple[type[ClassModel], ...] = (
    WhiteSimplex,
    StudentSimplex,
    IndependentSimplex,
    Gaussians,
    ClassModel,
)
