"""Pure JAX functions that follow the caller's dtype and compose with `jit`, `vmap` and `grad`.

`lam` (or `error`) broadcasts against `k`. Only what fixes a shape is static. An invalid value gives NaN,
and so does a derivative that a kernel cannot give.
"""

from jaxwgks.kernels.bayes import bayes_error, edge_length, log_bayes_error
from jaxwgks.kernels.extreme import extreme_error
from jaxwgks.kernels.information import mutual_information
from jaxwgks.kernels.logarithm import LogError, log_error
from jaxwgks.kernels.orthant import orthant_error, sample_orthant
from jaxwgks.kernels.reduce import ErrorEstimate
from jaxwgks.kernels.smoothed import smoothed_error
from jaxwgks.kernels.tilted import tilted_error

__all__ = [
    "ErrorEstimate",
    "LogError",
    "bayes_error",
    "edge_length",
    "extreme_error",
    "log_bayes_error",
    "log_error",
    "mutual_information",
    "orthant_error",
    "sample_orthant",
    "smoothed_error",
    "tilted_error",
]
