"""One fixed distribution of labelled points, whose Bayes error and posteriors are known."""

import copy
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, lazy, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import frozen
from jaxwgks.data import difficulty, noise, selection
from jaxwgks.data.bending import warn_if_linear
from jaxwgks.data.dataset import Model
from jaxwgks.data.difficulty import BALANCED, BAYES, CLEAN, Difficulty, Setting
from jaxwgks.data.distribution import Distribution
from jaxwgks.data.roles import feature_roles
from jaxwgks.io import documents
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.build import Centers, as_model, with_priors
from jaxwgks.models.clusters import unit_centers
from jaxwgks.problems import schema
from jaxwgks.transforms.placement import Placement, place, widest
from jaxwgks.transforms.steps import Transform
from jaxwgks.twins.report import FitReport

MAX_CLASSES = checks.MAX_PRIORS

INFORMATION = "mutual_information"  # its key among the known errors

_SHARE_ROWS = 2**17  # which tell the labels' shares well enough to move the information by about k·4e-6
_FEW_FEATURES = 500  # Transforms of no more features than this are fitted before a bar could appear.


class Problem(Distribution):
    """k classes of known difficulty, from exactly one of the three targets and `lam`.

    A target is met exactly for white Gaussians on the simplex and for two Gaussian classes with one covariance,
    and otherwise to `error_tol`.

    Args:
        k: the number of classes.
        bayes_error: the least error on the labels as delivered, with their priors and label noise.
        clean_bayes_error: the same before label noise.
        balanced_error: the least mean of the errors within each label, as delivered.
        lam: the edge length, in place of a target.
        priors: the k classes' probabilities; equal by default.
        density: a `Density`, a NumPyro or Distrax distribution, or a list of k normalised ones, one for each
            class; the white Gaussian by default.
        centers: which λ multiplies: a (k, d) array, (k, m, d) for m equally likely clusters a class, complex
            points in the plane, "circle", "grid" or "axes"; the simplex by default.
        label_noise: the chance that a label is replaced by one of the others, at random; a (k, k) matrix whose
            entry [c, j] is the chance that class c gets the label j; or a JAX function from the delivered
            rows (n, n_features) to such matrices (n, k, k).
        transforms: applied in order; see `jaxwgks.transforms`.
        seed: fixes the transforms' random parts. Some also adapt to λ and the priors, so for other priors on
            the same classes use `with_priors`. The seed of `sample` fixes the rows.
        error_tol: the absolute tolerance on an error that is not exact; by default min(1e-3, target / 20).
        checkpoint: a file in which a Monte Carlo search for λ saves itself. The same call continues from it.
        progress: whether a long search shows a bar; by default only on a terminal.

    >>> X, y = Problem(3, bayes_error=0.1, priors=[0.1, 0.2, 0.7]).sample(30)
    >>> X.shape, np.bincount(y).tolist()
    ((30, 2), [3, 6, 21])
    """

    _known: dict[str, Difficulty]
    _fit_report: FitReport | None = None

    def __init__(
        self,
        k: int,
        *,
        bayes_error: float | None = None,
        clean_bayes_error: float | None = None,
        balanced_error: float | None = None,
        lam: float | None = None,
        priors: ArrayLike | None = None,
        density: Any = None,
        centers: Centers = None,
        label_noise: noise.Noise = 0.0,
        transforms: Iterable[Transform] = (),
        seed: seeds.Seed = 0,
        error_tol: float | None = None,
        checkpoint: PathLike | None = None,
        progress: bool | None = None,
    ) -> None:
        targets = {BAYES: bayes_error, CLEAN: clean_bayes_error, BALANCED: balanced_error, "lam": lam}
        given = [name for name, value in targets.items() if value is not None]
        if len(given) != 1:
            raise ValueError("give exactly one of bayes_error, clean_bayes_error, balanced_error and lam")
        self._describe(k, density, centers, priors, label_noise, transforms, seed, error_tol, progress)
        if lam is None:
            if not self._classes.is_exact or callable(label_noise):
                self._settle(0.0)  # refuses bad transforms or noise before the search
            setting = self._setting(self._place)._replace(checkpoint=checkpoint)
            self._known = difficulty.for_target(given[0], targets[given[0]], setting)
            lam = self._known[given[0]].lam
        self._settle(checks.non_negative("lam", lam))
        warn_if_linear(self._model, self.n_features)

    def _describe(
        self,
        k: int,
        density: Any,
        centers: Centers,
        priors: ArrayLike | None,
        label_noise: noise.Noise,
        transforms: Iterable[Transform],
        seed: seeds.Seed,
        error_tol: float | None = None,
        progress: bool | None = None,
    ) -> None:
        """Sets all that does not depend on λ."""
        k = checks.count("k", k, 2, MAX_CLASSES)
        self._transforms = tuple(transforms) if isinstance(transforms, Iterable) else (transforms,)
        if strays := [t for t in self._transforms if not isinstance(t, Transform)]:
            raise ValueError(f"transforms must be objects such as transforms.Rotate(); got {strays[0]!r:.60}")
        self._seed, self._label_noise = seeds.as_integer(seed), noise.checked_noise(label_noise, k)
        self._error_tol = None if error_tol is None else checks.positive("error_tol", error_tol)
        self._progress = None if progress is None else checks.flag("progress", progress)
        self._classes = as_model(k, density, centers, priors)
        self._classes.check_size()
        self._known = {}

    def _place(self, lam: float) -> Placement:
        slow = self._transforms and widest(self._classes, self._transforms) > _FEW_FEATURES
        with progress_bar(None, "fitting the transforms", self._progress, "") if slow else nullcontext():
            return place(self._classes, lam, self._transforms, self._seed)

    def _settle(self, lam: float) -> None:
        self._placement = self._place(lam)
        if callable(self._label_noise):
            self._noise_marks()

    def _noise_marks(self) -> Floats:
        """Returns a noise function's matrices at some fixed rows, which check it and later identify it."""
        x = np.empty((max(2, min(64, 2**12 // self.k**2)), self.n_features))
        self.without_noise()._draw(len(x), 0, False, x.dtype, "noise function").fill(x)
        return noise.matrices_at(self._label_noise, x, self.k)

    def _setting(self, placement_at: Any) -> Setting:
        def model_at(lam: float) -> tuple[Model, int]:
            placement = placement_at(lam)
            operand = noise.as_operand(self._label_noise)
            return Model(self._classes, float(lam), placement.maps, operand), placement.n_features

        return Setting(
            self._classes, self._label_noise, self._error_tol, self._progress, model_at, self._noise_marks
        )

    @classmethod
    def fit(
        cls,
        X: Any,
        y: ArrayLike,
        *,
        model: str = "auto",
        bayes_error: float | None = None,
        n_components: int = 1,
        label_noise: noise.Noise = 0.0,
        seed: seeds.Seed = 0,
        progress: bool | None = None,
    ) -> "Problem":
        """A problem that resembles real data. Its `fit_report` says how closely.

        Its Bayes error and posteriors are those of the fitted model, and not of the data. It needs scikit-learn,
        and with trees also pandas.

        Args:
            X: (n, d) features: a DataFrame, whose column names become `feature_names`, or an array, which may be
                masked or sparse.
            y: n labels of any kind. The distinct ones become `class_names`, and their shares the priors.
            model: "gaussian" fits a regularised Gaussian, or a mixture of them, to each class. "trees" also takes
                categories, booleans and gaps, and makes rows with X's own columns, dtypes and values. "auto" is
                "gaussian" for numbers without gaps or for several components, and otherwise "trees".
            bayes_error: of the labels as delivered. It is met by moving the Gaussians' means apart or together,
                or by scaling the trees' scores. Without it λ is 1, which is the fit itself.
            n_components: the Gaussians in each class, or fewer in a class with fewer distinct rows.
            label_noise: as for `Problem`; with trees, a rate or a matrix.
            seed: fixes the random parts of the fit and of its report.
            progress: whether long work shows a bar; by default only on a terminal.

        Returns:
            The problem.
        """
        from jaxwgks.twins.fit import fit_problem  # That module builds on this one.

        options: Any = {"bayes_error": bayes_error, "n_components": n_components, "label_noise": label_noise}
        return fit_problem(X, y, model=model, **options, seed=seed, progress=progress)

    @property
    def fit_report(self) -> FitReport | None:
        """How like the real data the fit is, or None if the problem does not come from `fit`."""
        return self._fit_report

    @property
    def lam(self) -> float:
        """The edge length, which multiplies the centres."""
        return self._placement.lam

    @property
    def priors(self) -> Floats:
        """The probability of each class before label noise."""
        return self._classes.class_priors.copy()

    @property
    def density(self) -> Any:
        """The `Density` that the classes share, or a list of each one's."""
        lazy.load()  # its user may hand it to JAX
        return self._classes.densities[0] if self._classes.shared else list(self._classes.densities)

    @property
    def label_noise(self) -> Any:
        """The label noise as it was given: a rate, a matrix or a function."""
        return self._label_noise.function if callable(self._label_noise) else self._label_noise

    @property
    def transforms(self) -> tuple[Transform, ...]:
        """The transforms, in the order in which they apply."""
        return self._transforms

    @property
    def feature_roles(self) -> list[str]:
        """For each column: "informative" if the Bayes rule of the clean labels reads it, "redundant" if it only
        depends on such columns, "repeated" if it is a copy of another, and "noise" if it has no part in them.
        """
        untransformed = object.__new__(Problem)
        untransformed._classes, untransformed._label_noise = with_priors(self._classes, None), 0.0
        untransformed._placement = place(untransformed._classes, self.lam, (), self._seed)
        return feature_roles(untransformed, self._placement.maps)

    @property
    def bayes_error(self) -> float:
        """The least possible error on the labels as delivered. It is exact, or has a `bayes_error_stderr`."""
        return self._difficulty(BAYES).error

    @property
    def bayes_error_stderr(self) -> float:
        """The standard error of `bayes_error`, which is 0 where that is exact."""
        return self._difficulty(BAYES).stderr

    @property
    def mutual_information(self) -> float:
        """I(X; Y) in nats, for the labels as delivered: a Monte Carlo estimate, made on first use."""
        return self._information.error

    @property
    def mutual_information_stderr(self) -> float:
        """The standard error of `mutual_information`."""
        return self._information.stderr

    @property
    def _information(self) -> Difficulty:
        def shares() -> Floats:
            batches = self.batches(_SHARE_ROWS, 2**10, stratify=False, posteriors=True)
            return sum(posteriors.sum(0) for *_, posteriors in batches) / _SHARE_ROWS  # type: ignore[return-value]

        if INFORMATION not in self._known:
            setting = self._setting(lambda lam: self._placement)
            self._known[INFORMATION] = difficulty.information(self.lam, setting, shares)
        return self._known[INFORMATION]

    def _difficulty(self, kind: str) -> Difficulty:
        if kind not in self._known:
            setting = self._setting(lambda lam: self._placement)
            self._known[kind] = difficulty.at_edge_length(kind, self.lam, setting, self._known)
        return self._known[kind]

    @cached_property
    def centers(self) -> Floats:
        """(k, n_features), or (k, m, n_features) for m clusters a class: the centres after the transforms.

        They are not the means after `Warp`, or for a density with a location of its own.
        """
        k, m = self.k, self._classes.m
        checks.fits_memory(f"the {k * m:,} centres", 24 * k * m * self.n_features)
        x = self.lam * unit_centers(self._classes.centers, k, np.arange(k * m), float)
        for step in self._placement.maps:
            x = step.apply(x, np.zeros((k * m, step.n_noise)))
        return frozen(x if m == 1 else x.reshape(k, m, -1))

    def __repr__(self) -> str:
        known = [kind for kind in (BAYES, BALANCED, CLEAN) if kind in self._known][:1]
        error = "".join(f"{kind}={self._known[kind].error:.6g}, " for kind in known)
        return f"Problem(k={self.k}, {error}lam={self.lam:.6g}, n_features={self.n_features})"

    def with_priors(self, priors: ArrayLike | None) -> "Problem":
        """The same class distributions and transforms in other proportions.

        With the same seed and number of rows, the two problems' samples share many rows. Give a test set
        another seed than its training set.

        Args:
            priors: the k classes' probabilities, or None for equal ones.

        Returns:
            A new problem, with a Bayes error of its own.
        """
        other = copy.copy(self)
        other._classes, other._known = with_priors(self._classes, priors), {}
        return other

    def without_noise(self) -> "Problem":
        """The same problem with its labels as they are before label noise.

        Returns:
            A new problem, which for the same seed gives the same X.
        """
        other = copy.copy(self)
        clean = noise.as_operand(self._label_noise) is None
        other._known = {kind: known for kind, known in self._known.items() if clean or kind == CLEAN}
        other._label_noise = 0.0
        return other

    def select(self, columns: Any) -> "Problem":
        """The problem that one has with only these columns: their own posteriors and their own Bayes error.

        It is exact for Gaussians and their mixtures under any transforms but `Warp`, and refuses other problems.

        Args:
            columns: names from `feature_names`, numbers from 0, or a mask of booleans.

        Returns:
            A new problem with these columns in this order. Its posteriors apply to those columns of this
            problem's rows, but its own `sample` gives other rows.

        >>> problem = Problem(2, lam=2, centers=[[0, 0], [1, 1]])
        >>> round(problem.bayes_error, 4), round(problem.select(["x1"]).bayes_error, 4)
        (0.0786, 0.1587)
        """
        names = self.feature_names
        chosen = selection.column_numbers(columns, names)
        keywords = selection.selected(self, chosen)
        other = Problem(**keywords, error_tol=self._error_tol, progress=self._progress)
        other._names = self._names._replace(features=[names[j] for j in chosen])
        return other

    def to_json(self) -> str:
        """The problem with its solved λ. A custom density or a noise function is marked in it, but not stored.

        Returns:
            Versioned JSON.
        """
        fields = schema.encode(self)
        return documents.dumps(schema.FORMAT, schema.version_needed(fields), fields)

    @classmethod
    def from_json(cls, text: str | bytes, *, density: Any = None, label_noise: Any = None) -> "Problem":
        """Reads a problem without a new search.

        Args:
            text: what `to_json` gave.
            density: the custom density again, or the whole list if it held one.
            label_noise: the noise function again, if there was one.

        Returns:
            The problem.
        """
        return schema.decode(cls, documents.loads(text, schema.FORMAT, schema.VERSION), density, label_noise)
