"""A problem as plain values."""

from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np

from jaxwgks.base import checks
from jaxwgks.data.classes import ClassSource, checked_source
from jaxwgks.data.columns import Names
from jaxwgks.data.difficulty import BAYES
from jaxwgks.data.noise import checked_noise
from jaxwgks.data.source import Definition, Labels, Measurement, Source
from jaxwgks.densities.schema import decode_density, is_same_density
from jaxwgks.transforms.steps import TRANSFORMS
from jaxwgks.twins import schema as trees
from jaxwgks.twins.report import FitReport
from jaxwgks.twins.source import TableSource

FORMAT, VERSION = "jaxwgks problem", 4


def is_of_trees(fields: dict[str, Any]) -> bool:
    return fields["model"] in (trees.MODEL, trees.LEGACY_MODEL)


def is_custom(density: dict[str, Any]) -> bool:
    return bool(density["family"] == "custom")


def _encode_classes(source: ClassSource, labels: Labels) -> dict[str, Any]:
    classes = source.classes.describe()
    fields = {
        "model": "classes",
        "density": classes["density"],
        "centers": classes["centers"],
        "placement_priors": classes["priors"],
        "transforms": [
            {"type": type(step).__name__, **asdict(cast(Any, step))} for step in source.transforms
        ],
        "seed": source.seed,
    }
    if callable(labels.noise):
        fields["label_noise"] = {"fingerprint": source.noise_marks(labels).tolist()}
    return fields


def encode(definition: Definition, error: Measurement) -> dict[str, Any]:
    """Returns the problem as plain values, with its solved λ and its Bayes error."""
    source, labels, report = definition.source, definition.labels, definition.fit_report
    fields = {
        "k": source.k,
        "lam": source.edge_length,
        "bayes_error": error.value,
        "bayes_error_stderr": error.stderr,
        "n_features": source.n_features,
        "priors": np.asarray(labels.priors).tolist(),
        "label_noise": np.asarray(labels.noise).tolist(),
        "names": definition.names._asdict(),
        "stream": definition.stream,
        "fit_report": report and asdict(report),
    }
    if isinstance(source, ClassSource):
        return fields | _encode_classes(source, labels)
    assert isinstance(source, TableSource)
    return fields | trees.encode(source)


def _check_given(argument: str, what: str, given: Any, needed: bool) -> None:
    """Refuses an argument that the stored problem does not need, and the lack of one that it does."""
    if needed and given is None:
        raise ValueError(f"this problem has a {what}, which is never stored; pass the same {argument} again")
    if not needed and given is not None:
        raise ValueError(f"this problem stores its own {argument}; leave out the {argument} argument")


def _decode_classes(fields: dict[str, Any], density: Any) -> ClassSource:
    listed = isinstance(fields["density"], list)
    stored = fields["density"] if listed else [fields["density"]]
    _check_given("density", "custom density", density, any(map(is_custom, stored)))
    is_given = density is not None
    if not is_given:
        density = [*map(decode_density, stored)] if listed else decode_density(stored[0])
    transforms = [
        TRANSFORMS[step["type"]](**{name: value for name, value in step.items() if name != "type"})
        for step in fields["transforms"]
    ]
    source, _ = checked_source(
        fields["k"],
        priors=fields["placement_priors"],
        density=density,
        centers=fields["centers"],
        transforms=transforms,
        seed=fields["seed"],
    )
    classes = source.classes
    if is_given and not (
        len(stored) == len(classes.densities)
        and all(is_same_density(*pair, classes.dim) for pair in zip(stored, classes.densities, strict=True))
    ):
        raise ValueError("this is not the density that the problem was made with; pass that one")
    return replace(source, lam=float(fields["lam"]))


def decode(fields: dict[str, Any], density: Any, label_noise: Any = None) -> Definition:
    """Returns the problem that `encode` stored. The caller gives what was not stored."""
    k, noise = fields["k"], fields["label_noise"]
    _check_given("label_noise", "noise function", label_noise, isinstance(noise, dict))
    labels = Labels(
        checks.priors(fields["priors"], k), checked_noise(noise if label_noise is None else label_noise, k)
    )
    source: Source
    if is_of_trees(fields):
        _check_given("density", "custom density", density, False)
        source = trees.decode(fields)
    else:
        source = _decode_classes(fields, density)
        if label_noise is not None and not (
            callable(label_noise)
            and np.allclose(source.noise_marks(labels), noise["fingerprint"], rtol=0, atol=1e-5)
        ):
            raise ValueError("this is not the label_noise that the problem was made with; pass that function")
    known = {BAYES: Measurement(fields["bayes_error"], fields["bayes_error_stderr"])}
    report = fields["fit_report"] and FitReport(**fields["fit_report"])
    return Definition(source, labels, Names(**fields["names"]), known, fields["stream"], report)
