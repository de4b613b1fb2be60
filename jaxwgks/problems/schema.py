"""A problem as plain values, and in words."""

from dataclasses import asdict
from typing import Any

import numpy as np

from jaxwgks.data.columns import Names
from jaxwgks.data.difficulty import BAYES, Difficulty
from jaxwgks.densities.schema import decode_density, is_same_density
from jaxwgks.models.build import with_priors
from jaxwgks.transforms.steps import TRANSFORMS
from jaxwgks.twins.report import FitReport

FORMAT, VERSION = "jaxwgks problem", 3


def _of_trees(fields: dict[str, Any]) -> bool:
    return fields.get("model") == "trees"


def _encode_classes(problem: Any) -> dict[str, Any]:
    noise = problem.label_noise
    stored_noise = (
        {"fingerprint": problem._noise_marks().tolist()} if callable(noise) else np.asarray(noise).tolist()
    )
    return {
        **problem._classes.describe(),
        "placement_priors": np.asarray(problem._placement.classes.priors).tolist(),
        "label_noise": stored_noise,
        "transforms": [{"type": type(t).__name__, **asdict(t)} for t in problem.transforms],
        "seed": problem._seed,
    }


def encode(problem: Any) -> dict[str, Any]:
    """Returns the problem as plain values, with its solved λ and its Bayes error."""
    from jaxwgks.twins.trees import schema as trees  # That module builds on `Problem`.

    shown = ("k", "lam", "bayes_error", "bayes_error_stderr", "n_features")
    fields = {name: getattr(problem, name) for name in shown}
    fields |= trees.encode(problem) if isinstance(problem, trees.TreeProblem) else _encode_classes(problem)
    if any(problem._names):
        fields["names"] = problem._names._asdict()
    if problem.fit_report is not None:  # An older release skips this key, so it needs no newer version.
        fields["fit_report"] = asdict(problem.fit_report)
    return fields


def version_needed(fields: dict[str, Any]) -> int:
    """Returns the oldest format version that can hold these fields, so that as many releases as possible open the
    file.
    """
    if _of_trees(fields) or any(t["type"] == "Mix" for t in fields["transforms"]):
        return 3
    needs_second = (
        "names" in fields
        or fields["k"] > 10**5
        or isinstance(fields["density"], list)
        or np.ndim(fields["centers"]) == 3
        or isinstance(fields["label_noise"], list | dict)
        or any(t["type"] == "Disguise" for t in fields["transforms"])
    )
    return 2 if needs_second else 1


def _is_custom(stored: dict[str, Any]) -> bool:
    return bool(stored["family"] == "custom")


def _check_given(argument: str, what: str, given: Any, needed: bool) -> None:
    """Refuses an argument that the stored problem does not need, and the lack of one that it does."""
    if needed and given is None:
        raise ValueError(f"this problem has a {what}, which is never stored; pass the same {argument} again")
    if not needed and given is not None:
        raise ValueError(f"this problem stores its own {argument}; leave out the {argument} argument")


def decode(kind: Any, fields: dict[str, Any], density: Any, label_noise: Any = None) -> Any:
    """Returns the problem that `encode` stored. `kind` is the class `Problem`, and the caller gives what was not
    stored.
    """
    if _of_trees(fields):
        from jaxwgks.twins.trees import schema as trees  # That module builds on `Problem`.

        _check_given("density", "custom density", density, False)
        _check_given("label_noise", "noise function", label_noise, False)
        problem = trees.decode(fields)
    else:
        problem = _decode_classes(kind, fields, density, label_noise)
    if "fit_report" in fields:
        problem._fit_report = FitReport(**fields["fit_report"])
    return problem


def _decode_classes(kind: Any, fields: dict[str, Any], density: Any, label_noise: Any) -> Any:
    listed, noise = isinstance(fields["density"], list), fields["label_noise"]
    stored = fields["density"] if listed else [fields["density"]]
    _check_given("density", "custom density", density, any(map(_is_custom, stored)))
    _check_given("label_noise", "noise function", label_noise, isinstance(noise, dict))
    if density is None:
        given = [*map(decode_density, stored)] if listed else decode_density(stored[0])
    transforms = [
        TRANSFORMS[t["type"]](**{n: v for n, v in t.items() if n != "type"}) for t in fields["transforms"]
    ]
    problem = object.__new__(kind)
    problem._describe(
        fields["k"],
        given if density is None else density,
        fields["centers"],
        fields["placement_priors"],
        noise if label_noise is None else label_noise,
        transforms,
        fields["seed"],
    )
    classes = problem._classes
    if density is not None and not (
        len(stored) == len(classes.densities)
        and all(is_same_density(*pair, classes.dim) for pair in zip(stored, classes.densities, strict=True))
    ):
        raise ValueError("this is not the density that the problem was made with; pass that one")
    problem._settle(float(fields["lam"]))
    problem._classes, problem._names = (
        with_priors(classes, fields["priors"]),
        Names(**fields.get("names", {})),
    )
    if label_noise is not None and not (
        callable(label_noise) and np.allclose(problem._noise_marks(), noise["fingerprint"], rtol=0, atol=1e-5)
    ):
        raise ValueError("this is not the label_noise that the problem was made with; pass that function")
    problem._known = {BAYES: Difficulty(fields["lam"], fields["bayes_error"], fields["bayes_error_stderr"])}
    return problem


def _call(name: str, fields: dict[str, Any]) -> str:
    """Returns a call as Python would write it, with long arrays left to the recipe's own fields."""
    texts = {
        key: repr(value)
        for key, value in fields.items()
        if value is not None and key not in ("type", "family")
    }
    arguments = ", ".join(f"{key}={text if len(text) < 40 else '…'}" for key, text in texts.items())
    return f"{name}({arguments})"


def _shapes(density: Any) -> str:
    """Returns the part of a sentence that names the classes' densities."""
    if isinstance(density, list):
        return f"each have a density of their own ({', '.join(sorted({each['family'] for each in density}))})"
    return (
        "share a custom density"
        if _is_custom(density)
        else f"share the density {_call(density['family'], density)}"
    )


def _describe_classes(fields: dict[str, Any]) -> str:
    centers = fields["centers"]
    where = "the corners of a regular simplex of edge" if centers is None else "given centres scaled by"
    if np.ndim(centers) == 3:
        where = f"{len(centers[0])} given centres a class, scaled by"
    text = (
        f"and {_shapes(fields['density'])}, placed at {where} λ = {fields['lam']:.8g} (Frasch et al. 2011). "
    )
    if fields.get("names", {}).get("classes"):
        text += "They were fitted to real data, whose own Bayes error is unknown. "
    if fields["transforms"]:
        steps = ", ".join(_call(t["type"], t) for t in fields["transforms"])
        text += (
            f"The features then went through the invertible transforms {steps}, with seed {fields['seed']}. "
        )
    return text


def _describe_trees(fields: dict[str, Any]) -> str:
    return (
        "and were fitted to real data, whose own Bayes error is unknown. Each column was drawn from the real values "
        "in a leaf of a decision tree on the columns before it. Each class was drawn from the softmax of a "
        f"logistic regression plus boosted trees, scaled by λ = {fields['lam']:.8g}. "
    )


def describe(fields: dict[str, Any]) -> str:
    """Returns sentences for a paper, from the fields that `encode` gives."""
    priors, noise = fields["priors"], fields["label_noise"]
    listed = (
        ", ".join(f"{p:.4g}" for p in priors) if priors and len(priors) <= 10 else "that the recipe lists"
    )
    text = f"The {fields['k']} classes have {'equal priors' if priors is None else f'the priors {listed}'}, "
    text += _describe_trees(fields) if _of_trees(fields) else _describe_classes(fields)
    if isinstance(noise, list | dict):
        matrix = "the recipe's transition matrix" if isinstance(noise, list) else "a function of its row"
        text += f"Each label was drawn again, with chances from {matrix}. "
    elif noise:
        text += f"Each label was replaced by a random other one with probability {noise:g}. "
    stderr = fields["bayes_error_stderr"]
    accuracy = f"a numerical estimate with standard error {stderr:.2g}" if stderr else "exact"
    return f"{text}The Bayes error is {fields['bayes_error']:.6g} ({accuracy})."
