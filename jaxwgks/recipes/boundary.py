"""Data files from `make_boundary`."""

from typing import Any

from jaxwgks.boundary.generate import make_boundary
from jaxwgks.boundary.labeling.draws import cut_count
from jaxwgks.recipes.record import Contents

KIND = "boundary"


def from_parameters(
    parameters: dict[str, Any], density: Any = None, progress: bool | None = None
) -> Contents:
    """Makes a recipe's data. Its `arguments` are `make_boundary`'s, and its `class_names` a twin's labels or None."""
    if density is not None:
        raise ValueError("boundary-length data have no density; leave it out")
    arguments, names = parameters["arguments"], parameters["class_names"]
    X, y = make_boundary(**arguments, progress=progress)
    (n, d), k = X.shape, arguments["n_classes"]
    cuts = cut_count(arguments["boundary_length"], n)
    scaled = f" and given {arguments['scale']} scaling" if arguments["scale"] else ""
    moved = ", with the cuts then moved towards given class proportions" if arguments["weights"] else ""
    description = (
        f"The data set has {n:,} rows of {d:,} features, drawn uniformly from the unit cube with seed "
        f"{arguments['random_state']}{scaled}. Its {k} classes follow the {arguments['labeling']} labelling of "
        f"the Euclidean minimum spanning tree{moved}, so that {cuts:,} of the {n - 1:,} edges join different "
        f"classes: a boundary length of {cuts / (n - 1):.6g} (Macià et al. 2008)."
    )
    return Contents(KIND, parameters, description, n, 8 * (d + 1), names or k, [{"X": X, "y": y}])
