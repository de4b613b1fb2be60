"""A density as plain values. A built-in one is stored whole, and a custom one only well enough to know it again."""

from typing import Any

import numpy as np

from jaxwgks import densities
from jaxwgks.densities.audit import fingerprint
from jaxwgks.densities.density import Density
from jaxwgks.densities.families import family


def encode_density(density: Density, dim: int) -> dict[str, Any]:
    if family(density) is None:
        return {"family": "custom", "fingerprint": fingerprint(density, dim)}
    params = {
        name: [encode_density(part, dim) for part in value]
        if name == "components"
        else np.asarray(value).tolist()
        for name, value in density.params.items()
    }
    return {"family": family(density), **params}


def decode_density(fields: dict[str, Any]) -> Density:
    """Of a built-in family."""
    params = dict(fields)
    if "components" in params:
        params["components"] = [decode_density(part) for part in params["components"]]
    return {name: getattr(densities, name) for name in densities.__all__}[params.pop("family")](**params)


def is_same_density(fields: dict[str, Any], density: Density, dim: int) -> bool:
    if fields["family"] != "custom" or family(density):
        return fields == encode_density(density, dim)
    stored = fields["fingerprint"]
    if len(stored["points"][0]) != dim:
        return False
    again = fingerprint(density, dim, stored["points"])
    # Loose enough for parameters that were made in float32 once and in float64 another time.
    return bool(np.allclose(again["log_ratios"], stored["log_ratios"], rtol=1e-5, atol=1e-5))
