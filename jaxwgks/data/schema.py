"""A problem as plain values, and in words."""

from dataclasses import asdict
from typing import Any

import numpy as np

from jaxwgks.data.difficulty import Difficulty
from jaxwgks.densities.schema import decode_density, is_same_density
from jaxwgks.frozen.transforms import TRANSFORMS

FORMAT, VERSION = "jaxwgks problem", 1


def encode(problem: Any) -> dict[str, Any]:
    classes = problem._classes
    return {
        "k": problem.k,
        "lam": problem.lam,
        "bayes_error": problem.bayes_error,
        "bayes_error_stderr": problem.bayes_error_stderr,
        "n_features": problem.n_features,
        **classes.describe(),
        "placement_priors": np.asarray(problem._placement_priors).tolist(),
        "label_noise": problem.label_noise,
        "transforms": [{"type": type(t).__name__, **asdict(t)} for t in problem.transforms],
        "seed": problem._seed,
    }


def decode(kind: type, fields: dict[str, Any], density: Any) -> Any:
    stored = fields["density"]
    if stored["family"] == "custom" and density is None:
        raise ValueError(
            "this problem has a custom density, which is never stored; pass the same density again"
        )
    if stored["family"] != "custom" and density is not None:
        raise ValueError(
            f"this problem stores its own {stored['family']} density; leave out the density argument"
        )
    problem = kind(
        fields["k"],
        lam=fields["lam"],
        priors=fields["placement_priors"],
        density=decode_density(stored) if density is None else density,
        centers=fields["centers"],
        label_noise=fields["label_noise"],
        transforms=[
            TRANSFORMS[t["type"]](**{n: v for n, v in t.items() if n != "type"}) for t in fields["transforms"]
        ],
        seed=fields["seed"],
    ).with_priors(fields["priors"])
    if density is not None and not is_same_density(stored, problem.density, problem._classes.dim):
        raise ValueError("this is not the density that the problem was made with; pass that one")
    problem._known = Difficulty(fields["lam"], fields["bayes_error"], fields["bayes_error_stderr"])
    return problem


def _call(name: str, fields: dict[str, Any]) -> str:
    """As Python would write it, with long arrays left to the recipe's own fields."""
    texts = {
        key: repr(value)
        for key, value in fields.items()
        if value is not None and key not in ("type", "family")
    }
    arguments = ", ".join(f"{key}={text if len(text) < 40 else '…'}" for key, text in texts.items())
    return f"{name}({arguments})"


def describe(fields: dict[str, Any]) -> str:
    """Sentences for a paper, from `encode`'s fields."""
    name, priors = fields["density"]["family"], fields["priors"]
    shape = "a custom density" if name == "custom" else f"the density {_call(name, fields['density'])}"
    where = (
        "the corners of a regular simplex of edge" if fields["centers"] is None else "given centres scaled by"
    )
    listed = (
        ", ".join(f"{p:.4g}" for p in priors) if priors and len(priors) <= 10 else "that the recipe lists"
    )
    text = (
        f"The {fields['k']} classes have {'equal priors' if priors is None else f'the priors {listed}'}, and share "
        f"{shape}, placed at {where} λ = {fields['lam']:.8g} (Frasch et al. 2011). "
    )
    if fields["transforms"]:
        steps = ", ".join(_call(t["type"], t) for t in fields["transforms"])
        text += (
            f"The features then went through the invertible transforms {steps}, with seed {fields['seed']}. "
        )
    if fields["label_noise"]:
        text += f"Each label was replaced by a random other one with probability {fields['label_noise']:g}. "
    stderr = fields["bayes_error_stderr"]
    accuracy = f"a Monte Carlo estimate with standard error {stderr:.2g}" if stderr else "exact"
    return f"{text}The Bayes error is {fields['bayes_error']:.6g} ({accuracy})."
