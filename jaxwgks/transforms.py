"""Post-processing for a `Problem` that leaves its Bayes error alone."""

from jaxwgks.frozen.covariance import match_covariance
from jaxwgks.frozen.transforms import Embed, FixCentroid, FixCovariance, Rotate, Scale, Shear, Translate, Warp

__all__ = [
    "Embed",
    "FixCentroid",
    "FixCovariance",
    "Rotate",
    "Scale",
    "Shear",
    "Translate",
    "Warp",
    "match_covariance",
]
