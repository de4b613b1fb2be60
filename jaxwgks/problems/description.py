"""A stored problem in words, for the methods section of a paper."""

from typing import Any

import numpy as np

from jaxwgks.problems.schema import is_custom, is_of_trees
from jaxwgks.twins.schema import LEGACY_MODEL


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
        if is_custom(density)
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
    if fields["names"]["classes"]:
        text += "They were fitted to real data, whose own Bayes error is unknown. "
    if fields["transforms"]:
        steps = ", ".join(_call(t["type"], t) for t in fields["transforms"])
        text += (
            f"The features then went through the invertible transforms {steps}, with seed {fields['seed']}. "
        )
    return text


def _describe_trees(fields: dict[str, Any]) -> str:
    if fields["model"] == LEGACY_MODEL:
        column, classifiers = "the real values in a leaf of a decision tree", "a logistic regression"
    else:
        column, classifiers = "a regression and a decision tree", "linear classifiers"
    return (
        f"and were fitted to real data, whose own Bayes error is unknown. Each column was drawn from {column} on "
        f"the columns before it. Each class was drawn from the softmax of {classifiers} plus boosted trees, scaled "
        f"by λ = {fields['lam']:.8g}. "
    )


def describe(fields: dict[str, Any]) -> str:
    """Returns sentences for a paper, from the fields that `schema.encode` gives."""
    priors, noise = fields["priors"], fields["label_noise"]
    listed = (
        ", ".join(f"{p:.4g}" for p in priors) if priors and len(priors) <= 10 else "that the recipe lists"
    )
    text = f"The {fields['k']} classes have {'equal priors' if priors is None else f'the priors {listed}'}, "
    text += _describe_trees(fields) if is_of_trees(fields) else _describe_classes(fields)
    if isinstance(noise, list | dict):
        matrix = "the recipe's transition matrix" if isinstance(noise, list) else "a function of its row"
        text += f"Each label was drawn again, with chances from {matrix}. "
    elif noise:
        text += f"Each label was replaced by a random other one with probability {noise:g}. "
    stderr = fields["bayes_error_stderr"]
    accuracy = f"a numerical estimate with standard error {stderr:.2g}" if stderr else "exact"
    return f"{text}The Bayes error is {fields['bayes_error']:.6g} ({accuracy})."
