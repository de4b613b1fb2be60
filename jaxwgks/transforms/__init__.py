"""Post-processing for a `Problem` that leaves its Bayes error alone."""

from jaxwgks.transforms.covariance import match_covariance
from jaxwgks.transforms.steps import Embed, FixCentroid, FixCovariance, Rotate, Scale, Shear, Translate, Warp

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
