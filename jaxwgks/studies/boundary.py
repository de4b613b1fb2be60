"""Section 4 of Macià et al. (2008): the accuracy of three classifiers against the boundary length."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.generate import label_boundary, make_boundary, twin_arguments
from jaxwgks.boundary.inputs import as_classes, as_features
from jaxwgks.boundary.labeling.labelings import LABELINGS
from jaxwgks.boundary.scaling import as_points
from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.studies import plot_boundary_study
from jaxwgks.studies.crossval import CLASSIFIERS, FOLDS, accuracies
from jaxwgks.studies.journal import Journal
from jaxwgks.studies.results import Study, as_table, summarize, table_files, written

EXPERIMENTS = ("same_tree", "new_tree", "twins")
_SMALL, _LARGE = (26, 5), (1001, 10)  # These are the paper's shapes, as (rows, features).
_LENGTHS = (0.1, 0.2, 0.3, 0.4, 0.5)  # These are the boundary lengths of the paper's second experiment.
_FULL = {"same_tree": 50, "new_tree": 100, "twins": 100}  # The paper makes this many data sets a level.
_REDUCED = {"same_tree": 50, "new_tree": 30, "twins": 30}  # This many show the same trends sooner.
_MAX_REPEATS = 10**4  # More would take days, and is likely a typing error.


class Case(NamedTuple):
    """One data set to cross-validate. Its `labeling` is "real" for a user's own labels."""

    experiment: str
    dataset: str
    labeling: str
    boundary_length: float
    repeat: int


class Real(NamedTuple):
    """A user's data set as the tree sees it, and in `twin` the keywords of `make_boundary` that imitate it."""

    X: Floats
    y: Integers
    twin: dict[str, Any]


class Task(NamedTuple):
    """A case's data, and the random stream of its folds and its trees."""

    X: Floats
    y: Integers
    random: HostRandom


def _seed(seed: int, *purpose: Any) -> int:
    return HostRandom(seed, f"boundary study {purpose}").one_below(2**63)


def labeling_count(cuts: int, wanted: int) -> int:
    """Counts the labellings to make with this many cross edges. Two that only swap the classes count as one."""
    return min(wanted, math.comb(_SMALL[0] - 1, cuts))


def same_tree_data(cuts: int, wanted: int, seed: int) -> tuple[Floats, list[Integers]]:
    """Returns the first experiment's points, and different labellings of them with this many cross edges."""
    X = HostRandom(seed, "boundary study points").uniform(_SMALL)
    count, attempt = labeling_count(cuts, wanted), 0
    found: dict[bytes, Integers] = {}
    while len(found) < count:
        state, length = _seed(seed, "same_tree", cuts, attempt), cuts / (len(X) - 1)
        for y in label_boundary(
            X, boundary_length=length, n_labelings=64, random_state=state, progress=False
        ):
            found.setdefault((y ^ y[0]).tobytes(), y)
        attempt += 1
    return X, list(found.values())[:count]


def _real(name: Any, pair: Any) -> Real:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise ValueError(f"the keys of data must be names in printable text; got {name!r:.60}")
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise ValueError(f"data[{name!r}] must be a pair (X, y)")
    try:
        twin, _ = twin_arguments(*pair, progress=False)
        # A classifier would take codes for amounts, so every category gets its own coordinate.
        X = as_points(as_features(pair[0]), "minmax", most_corners=np.inf).coordinates
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if len(X) < FOLDS:
        raise ValueError(f"{name} has {len(X)} rows; {FOLDS}-fold cross-validation needs at least {FOLDS}")
    return Real(X, as_classes(pair[1], len(X))[1], twin)


def _experiments(chosen: Any, has_data: bool) -> list[str]:
    if chosen is None:
        return [name for name in EXPERIMENTS if has_data or name != "twins"]
    names = list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    names = [checks.choice("experiments", name, EXPERIMENTS) for name in names or [None]]
    if ("twins" in names) != has_data:
        raise ValueError("the twins experiment, and no other, uses real data; give both or neither")
    return [name for name in EXPERIMENTS if name in names]


def _cases(counts: dict[str, int], real: dict[str, Real]) -> list[Case]:
    edges = _SMALL[0] - 1
    cases = [
        Case("same_tree", "26x5", "uniform", cuts / edges, repeat)
        for cuts in range(1, edges + 1)
        for repeat in range(labeling_count(cuts, counts.get("same_tree", 0)))
    ]
    cases += [
        Case("new_tree", "1001x10", labeling, length, repeat)
        for labeling in LABELINGS
        for length in _LENGTHS
        for repeat in range(counts.get("new_tree", 0))
    ]
    for name, source in real.items():
        length = source.twin["boundary_length"]
        cases.append(Case("twins", name, "real", length, 0))
        cases += [Case("twins", name, "uniform", length, repeat) for repeat in range(counts["twins"])]
    return cases


def _digest(source: Real) -> str:
    """Returns text that identifies a real data set by its contents."""
    content = source.X.astype("<f8").tobytes() + source.y.astype("<i8").tobytes()
    return f"{source.X.shape} {hashlib.sha256(content).hexdigest()}"


def study_boundary(
    out: PathLike | None = None,
    *,
    full: bool = False,
    data: Mapping[str, tuple[Any, Any]] | None = None,
    experiments: str | Iterable[str] | None = None,
    repeats: int | None = None,
    seed: seeds.Seed = 0,
    figures: bool = True,
    progress: bool | None = None,
) -> Study:
    """The ten-fold accuracy of naive Bayes, a decision tree and a random tree against the boundary length.

    Args:
        out: a folder for the tables and figures. A run that was interrupted there continues.
        full: the paper's 100 data sets a level in "new_tree" and 100 twins, in place of 30.
        data: real data sets as {name: (X, y)}, to compare with their twins under min-max scaling.
            The classifiers get a column for each value of a category.
        experiments: some of "same_tree" (50 labellings a level of 26 × 5 points), "new_tree" (1,001 × 10
            new points each time) and "twins". By default all, the last if there is `data`.
        repeats: the number of data sets a level in every experiment.
        seed: fixes every data set and every fold.
        figures: whether to draw the figures in `out`, which needs the `plot` extra.
        progress: whether to show a bar; by default only on a terminal.

    Returns:
        A `Study`, with a row for each data set and classifier.
    """
    sizes, seed = _FULL if checks.flag("full", full) else _REDUCED, seeds.as_integer(seed)
    if repeats is not None:
        sizes = dict.fromkeys(sizes, checks.count("repeats", repeats, 2, _MAX_REPEATS))
    if not isinstance(data, Mapping | None):
        raise ValueError(f"data must be a dict such as {{'iris': (X, y)}}; got {type(data).__name__}")
    counts = {name: sizes[name] for name in _experiments(experiments, bool(data))}
    version = import_extra("sklearn", "study").__version__
    plots: dict[str, Any] = {}
    if checks.flag("figures", figures) and out is not None:
        import_extra("matplotlib", "plot")
        for name in counts:
            plots[f"boundary-{name.replace('_', '-')}.png"] = partial(plot_boundary_study, experiment=name)
    real = {name: _real(name, pair) for name, pair in (data or {}).items()}
    digests = {name: _digest(source) for name, source in real.items()}
    parameters = {"repeats": counts, "data": digests, "seed": seed, "scikit-learn": version}
    journal = Journal(out, "boundary", parameters, [*table_files("boundary"), *plots])
    small = cache(same_tree_data)

    def make(case: Case) -> Task:
        # A real data set's rows do not depend on what it is called.
        state = _seed(
            seed, *case._replace(dataset=digests[case.dataset] if case.experiment == "twins" else "")
        )
        if case.experiment == "same_tree":
            X, labelings = small(round(case.boundary_length * (_SMALL[0] - 1)), counts["same_tree"], seed)
            y = labelings[case.repeat]
        elif case.labeling == "real":
            X, y = real[case.dataset].X, real[case.dataset].y
        elif case.experiment == "twins":
            X, y = make_boundary(**real[case.dataset].twin, random_state=state, progress=False)
        else:
            X, y = make_boundary(
                _LARGE[0],
                n_features=_LARGE[1],
                boundary_length=case.boundary_length,
                labeling=case.labeling,
                random_state=state,
                progress=False,
            )
        return Task(X, y, HostRandom(state, "folds"))

    def score(task: Task) -> list[float]:
        majority = float(np.bincount(task.y).max() / len(task.y))
        return [majority, *accuracies(task.X, task.y, task.random)]

    def work(missing: list[Case]) -> Iterable[list[float]]:
        # Small fits hold the interpreter's lock, so that threads only slow them down.
        yield from (score(make(case)) for case in missing if case.experiment == "same_tree")
        yield from runtime.pipeline(score, (make(c) for c in missing if c.experiment != "same_tree"))

    cases = _cases(counts, real)
    records = [
        {**case._asdict(), "majority": majority, "classifier": classifier, "accuracy": accuracy}
        for case, (majority, *scores) in zip(cases, journal.complete(cases, work, progress), strict=True)
        for classifier, accuracy in zip(CLASSIFIERS, scores, strict=True)
    ]
    summary = summarize(records, (*Case._fields[:-1], "classifier"), "accuracy")
    return written(Study("boundary", journal.parameters, as_table(records), summary), journal.folder, plots)
