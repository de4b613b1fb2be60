"""A density as plain values. A built-in one is stored whole, and a custom one only well enough to know it again."""

from typing import Any

import numpy as np

from jaxwgks import densities
from jaxwgks.base.checks import Floats
from jaxwgks.densities.density import Density
from jaxwgks.densities.families import family
from jaxwgks.densities.probe import log_prob_at, probe_samples

_POINTS = 4  # samples that a file stores whole; stored files fix this
_REACHES = (0, 0.25, 0.5, 1, 2, 4, 16, 256)  # of log_prob beyond the samples; stored files fix these


def encode_density(density: Density, dim: int) -> dict[str, Any]:
    if family(density) is None:
        x = _probe(density, dim)
        marks = {
            "points": x[:_POINTS],
            "log_ratios": _log_ratios(density, x),
            "summary": _summary(density, x),
        }
        return {"family": "custom", "fingerprint": {name: value.tolist() for name, value in marks.items()}}
    params = {
        name: [encode_density(part, dim) for part in value]
        if name == "components"
        else np.asarray(value).tolist()
        for name, value in density.params.items()
    }
    return {"family": family(density), **params}


def decode_density(fields: dict[str, Any]) -> Density:
    """Makes a built-in density from its stored fields."""
    params = dict(fields)
    if "components" in params:
        params["components"] = [decode_density(part) for part in params["components"]]
    return {name: getattr(densities, name) for name in densities.__all__}[params.pop("family")](**params)


def is_same_density(fields: dict[str, Any], density: Density, dim: int) -> bool:
    """Tells whether it gives the same samples and the same log_prob, but for a constant."""
    if fields["family"] != "custom" or family(density):
        return fields == encode_density(density, dim)
    stored, x = fields["fingerprint"], _probe(density, dim)
    points = np.array(stored["points"])
    # Loose enough for parameters that were made in float32 once and in float64 another time.
    return bool(
        points.shape[1] == dim
        and np.allclose(x[:_POINTS], points, rtol=1e-6, atol=1e-5 * np.ptp(points))
        and np.allclose(_log_ratios(density, x), stored["log_ratios"], rtol=1e-5, atol=1e-5)
        and (
            stored["summary"] is None
            or np.allclose(_summary(density, x), stored["summary"], rtol=0, atol=2e-5)
        )
    )


def _probe(density: Density, dim: int) -> Floats:
    return probe_samples(density, min(2**12, max(_POINTS, 2**18 // dim)), dim, lasting=True)


def _log_ratios(density: Density, x: Floats) -> Floats:
    values = log_prob_at(density, x)[:_POINTS]
    return values - values[0]


def _summary(density: Density, x: Floats) -> Floats:
    """Bounded means over many samples, and over log_prob from the samples out to far beyond them."""
    middle, top = np.median(x, axis=0), np.median(log_prob_at(density, x))
    u = np.arcsinh((x - middle) / np.abs(x - middle).mean(0))
    heights = [log_prob_at(density, x + reach * (x - np.roll(x, 1, axis=0))) - top for reach in _REACHES]
    levels = np.arcsinh(np.nan_to_num(heights, nan=-np.inf).clip(-1e6, 1e6)).mean(1)
    return np.array([u.mean(), (u * u).mean(), *levels])
