"""Makes a recipe's data again, and says whether they are the same."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.io import documents
from jaxwgks.io.atomic import PathLike, checked_path, protecting, same_file
from jaxwgks.io.datasets import check_dataset_path
from jaxwgks.recipes import boundary, simplex
from jaxwgks.recipes.record import FORMAT, VERSION, Contents, fingerprinted, record

_KINDS: dict[str, Callable[..., Contents]] = {
    simplex.KIND: simplex.from_parameters,
    boundary.KIND: boundary.from_parameters,
}
# Features may differ this much between machines; a float32 may round the other way.
_TOLERANCES = {"float64": 1e-9, "float32": 2.0**-22}


@dataclass(frozen=True)
class Replay:
    """The outcome of a replay.

    Attributes:
        reproduced: every label is the same, and the probe rows agree within the tolerance.
        identical: the features are also the same bit for bit.
        same_labels: every label is the same.
        deviation: the largest difference in the probe rows, relative to max(1, |x|).
    """

    reproduced: bool
    identical: bool
    same_labels: bool
    deviation: float


class _NotReproduced(Exception):
    """Raised while the files are being written, so that none of them appears."""


def _deviation(stored: list[Any], made: list[Any]) -> float:
    """Returns the largest difference between probe values, relative to max(1, |x|). A gap against a value counts
    as 1.
    """
    expected, found = np.array(stored, float), np.array(made, float)
    differences = np.abs(found - expected) / np.maximum(1, np.abs(expected))
    return float(np.where(np.isnan(differences), np.isnan(found) != np.isnan(expected), differences).max())


def replay(
    recipe: PathLike,
    out: PathLike | None = None,
    *,
    density: Any = None,
    label_noise: Any = None,
    progress: bool | None = None,
) -> Replay:
    """Makes the data of a recipe file again.

    Args:
        recipe: the path of a .recipe.json file.
        out: where to write the data, in any format, and only if they are reproduced. `recipe` is never written.
        density: a custom density again, since a recipe does not store it.
        label_noise: a noise function again, since a recipe does not store that either.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        How well the data agree with the recipe's.
    """
    if out is not None:
        with protecting(checked_path("recipe", recipe)):
            check_dataset_path(out, 0, 0)
    try:
        fields = documents.read(checked_path("recipe", recipe), FORMAT, VERSION)
        if fields["kind"] not in _KINDS:
            raise ValueError(f"this release knows no data of kind {fields['kind']!r}; upgrade jaxwgks")
        if label_noise is not None and fields["kind"] != simplex.KIND:
            raise ValueError("these data have no label noise; leave it out")
        more = {} if label_noise is None else {"label_noise": label_noise}
        contents = _KINDS[fields["kind"]](fields["parameters"], density, **more)
    except ValueError as error:
        raise ValueError(f"cannot replay {recipe}: {error}") from None
    stored, outcomes = fields["data"], []

    def compare(fingerprint: dict[str, Any]) -> None:
        deviation = _deviation(stored["probe_values"], fingerprint["probe_values"])
        same_labels, same_bits = (
            fingerprint[key] == stored[key] for key in ("labels_sha256", "features_sha256")
        )
        close = deviation <= _TOLERANCES[contents.parameters.get("dtype", "float64")]
        outcomes.append(Replay(same_labels and close, same_labels and same_bits, same_labels, deviation))
        if not outcomes[0].reproduced:
            raise _NotReproduced

    try:
        if out is None:
            for _ in fingerprinted(contents, compare, progress):
                pass
        else:
            record(contents, out, progress, compare, has_recipe=same_file(recipe, documents.recipe_path(out)))
    except _NotReproduced:
        pass
    return outcomes[0]
