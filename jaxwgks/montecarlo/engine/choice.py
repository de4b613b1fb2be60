"""Chooses the Monte Carlo method, for estimates, searches, tables and gradients alike.

It knows a method only by what its `Method` declares.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from jaxwgks.base import checks
from jaxwgks.montecarlo.engine.stopping import Goal
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.sampling.method import LEAST_REPLICAS, Method, Request

_ENOUGH_ERRORS = 100  # a count with a standard error of 10%
_LEAST_SAMPLES = 2**16  # that a run or a search draws in all, however little it needs
_USUAL_GAIN = 10  # by which Sobol points and posteriors cut the samples that a count of common errors needs


def candidates(request: Request, *, rare: bool | None = None) -> list[Method]:
    """Returns the methods that can serve the request; with `rare`, only those for rare errors or only the others."""
    return [
        method
        for method in METHODS.values()
        if rare in (None, method.reaches_rare)
        and method.serves(request.statistic)
        and method.supports(request.model)
    ]


def total_cost(method: Method, request: Request) -> float:
    """Returns the work of one sample in every cell. If each k needs a sampler, their costs go with k."""
    if request.k.min() == request.model.k or method.every_k(request):
        return method.cost(request)
    last = request.k == request.k.max()
    one = method.cost(request._replace(lam=request.lam[last], k=request.k[last]))
    return float(one * np.unique(request.k).sum() / request.k.max())


def choose_method(
    name: str,
    request: Request,
    goal: Goal,
    rarest: float | Callable[[Method], float],
    *,
    weighted: bool = False,
    common: bool = False,
) -> Method:
    """Returns the named method if it can serve the request, or for `auto` the one that needs the least work.

    Args:
        name: a method, or `auto`.
        request, goal: what is wanted, and how precisely.
        rarest: the least value among the cells. If that takes a pilot run, a function that finds it by a method.
        weighted: whether the method must give the weighted points that gradients need.
        common: whether to leave out the methods for rare errors.
    """
    if checks.choice("method", name, ["auto", *METHODS]) != "auto":
        return _named(name, request)

    def able(rare: bool) -> list[Method]:
        methods = candidates(request, rare=rare)
        return [
            m for m in methods if (m.weighted or not weighted) and (m.gives_classes or not request.by_class)
        ]

    def work(method: Method) -> float:
        samples = method.samples(least()) / (goal.rtol or 2 * (goal.stderr or 1) / least()) ** 2 / _USUAL_GAIN
        return method.setup + max(_LEAST_SAMPLES, samples) * total_cost(method, request)

    plain = cheapest = min(able(rare=False), key=lambda method: total_cost(method, request))
    least = cache(lambda: rarest(cheapest) if callable(rarest) else rarest)
    if goal.points == "sobol" and (goal.rtol or goal.stderr):  # A dearer, smoother sample may then pay.
        sharper = [method for method in able(rare=False) if method.samples(0.5) < cheapest.samples(0.5)]
        plain = min([cheapest, *sharper], key=work) if sharper else cheapest
    limit = goal.limit(cost := total_cost(plain, request), plain)
    if goal.rtol is None:  # samples that interact would give `n_samples` another meaning
        others = [method for method in able(rare=True) if method.replica == 1]
    else:
        others = [method for method in able(rare=True) if limit >= LEAST_REPLICAS * method.replica]
    if common or not others:
        return plain
    error = least()
    rare = min(others, key=lambda method: method.samples(error) * total_cost(method, request))
    if goal.rtol is None:
        return plain if error * limit >= _ENOUGH_ERRORS else rare
    counted, needed = (method.samples(error) / goal.rtol / goal.rtol for method in (plain, rare))
    # A run stops only at a doubling, so it may need twice its samples.
    if 2 * counted > limit and rare.replica == 1:
        return rare if needed < counted else plain
    return plain if counted * cost <= rare.setup + needed * total_cost(rare, request) else rare


def _named(name: str, request: Request) -> Method:
    method = METHODS[name]
    if method.supports(request.model) and method.serves(request.statistic):
        return method
    lack = (
        f"needs {method.needs}"
        if method.serves(request.statistic)
        else f"cannot give this {request.statistic.name}"
    )
    raise ValueError(f"method {name} {lack}; here use {' or '.join(m.name for m in candidates(request))}")
