"""One fixed distribution of labelled points, whose Bayes error and posteriors are known."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, forks, lazy, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array
from jaxwgks.data import noise, selection
from jaxwgks.data.classes import ClassSource, define
from jaxwgks.data.difficulty import BALANCED, BAYES, CLEAN
from jaxwgks.data.source import Definition, Labels, Measurement
from jaxwgks.io import documents
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.build import Centers
from jaxwgks.problems import schema
from jaxwgks.problems.sampling import Sampling
from jaxwgks.transforms.steps import Transform
from jaxwgks.twins.fit import fit_problem
from jaxwgks.twins.report import FitReport


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem(Sampling):
    """k classes of known difficulty, from exactly one of the three targets and `lam`.

    A target is met exactly for white Gaussians on the simplex and for two Gaussian classes with one covariance,
    and otherwise to `error_tol`.

    Args:
        k: the number of classes. A fit, a file and the methods that derive a problem pass a whole `Definition`.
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
        points: as in `estimate_error`, for errors that need sampling. The rows are independent either way.
        checkpoint: a file in which a Monte Carlo search for λ saves itself. The same call continues from it.
        progress: whether a long search shows a bar; by default only on a terminal.

    >>> X, y = Problem(3, bayes_error=0.1, priors=[0.1, 0.2, 0.7]).sample(30)
    >>> X.shape, np.bincount(y).tolist()
    ((30, 2), [3, 6, 21])
    """

    def __init__(
        self,
        k: int | Definition,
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
        points: str = "sobol",
        checkpoint: PathLike | None = None,
        progress: bool | None = None,
    ) -> None:
        if not isinstance(k, Definition):
            targets = {BAYES: bayes_error, CLEAN: clean_bayes_error, BALANCED: balanced_error, "lam": lam}
            given = [(name, value) for name, value in targets.items() if value is not None]
            if len(given) != 1:
                raise ValueError("give exactly one of bayes_error, clean_bayes_error, balanced_error and lam")
            k = define(
                *given[0],
                k=k,
                priors=priors,
                density=density,
                centers=centers,
                label_noise=label_noise,
                transforms=transforms,
                seed=seed,
                error_tol=error_tol,
                points=points,
                checkpoint=checkpoint,
                progress=progress,
            )
        super().__init__(k)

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

        Its Bayes error and posteriors are those of the fitted model, and not of the data. It stores no value or
        category that fewer than five rows hold, but it is not differentially private. It needs scikit-learn, and
        unless the model is "gaussian" also pandas.

        Args:
            X: (n, d) features: a DataFrame, whose column names become `feature_names`, or an array, which may be
                masked or sparse.
            y: n labels of any kind. The distinct ones become `class_names`, and their shares the priors.
            model: "gaussian" fits a regularised Gaussian, or a mixture of them, to each class. "trees" also takes
                categories, booleans, dates, durations and gaps, and makes rows with X's own columns and dtypes.
                "auto" is "gaussian" only if every column holds decimal numbers, some of them negative, and held-out
                rows bear the Gaussians out. Centres, `select` and `jit` need "gaussian".
            bayes_error: of the labels as delivered. It is met by moving the Gaussians' means apart or together,
                or by scaling the trees' scores. Without it λ is 1, which is the fit itself.
            n_components: the Gaussians in each class, or fewer where one would hold under five rows.
            label_noise: as for `Problem`; with trees, a rate or a matrix.
            seed: fixes the random parts of the fit and of its report.
            progress: whether long work shows a bar; by default only on a terminal.

        Returns:
            The problem.
        """

        options: Any = {"bayes_error": bayes_error, "n_components": n_components, "label_noise": label_noise}
        return cls(fit_problem(X, y, model=model, **options, seed=seed, progress=progress))

    @property
    def fit_report(self) -> FitReport | None:
        """How like the real data the fit is, or None if the problem does not come from `fit`."""
        return self.definition.fit_report

    @property
    def lam(self) -> float:
        """The edge length, which multiplies the centres or, in a twin with trees, the fitted scores."""
        return self.definition.source.edge_length

    @property
    def priors(self) -> Floats:
        """The probability of each class before label noise."""
        priors = self.definition.labels.priors
        return np.full(self.k, 1 / self.k) if priors is None else priors.copy()

    @property
    def priors_stderr(self) -> Floats:
        """A bound on the standard errors of `priors`. It is 0, unless a twin meets them by Monte Carlo."""
        return self.definition.source.priors_stderr(self.definition.labels)

    def _classes(self, otherwise: str) -> ClassSource:
        """Returns the source, for a request that only densities around centres can answer."""
        if not isinstance(source := self.definition.source, ClassSource):
            raise ValueError(
                f"this fitted problem {otherwise}: its rows come from a model of the table's columns, and not "
                'from densities around centres; for that, fit with model="gaussian"'
            )
        return source

    @property
    def density(self) -> Any:
        """The `Density` that the classes share, or a list of each one's."""
        lazy.load()  # its user may hand it to JAX
        classes = self._classes("has no density").classes
        return classes.densities[0] if classes.shared else list(classes.densities)

    @property
    def label_noise(self) -> Any:
        """The label noise as it was given: a rate, a matrix or a function."""
        given = self.definition.labels.noise
        return given.function if callable(given) else given

    @property
    def transforms(self) -> tuple[Transform, ...]:
        """The transforms, in the order in which they apply."""
        return self._classes("has no transforms").transforms

    @property
    def feature_roles(self) -> list[str]:
        """For each column: "informative" if the Bayes rule of the clean labels reads it, "redundant" if it only
        depends on such columns, "repeated" if it is a copy of another, and "noise" if it has no part in them.
        """
        return self.definition.source.feature_roles()

    @property
    def bayes_error(self) -> float:
        """The least possible error on the labels as delivered. It is exact, or has a `bayes_error_stderr`."""
        return self._error.value

    @property
    def bayes_error_stderr(self) -> float:
        """The standard error of `bayes_error`, which is 0 where that is exact."""
        return self._error.stderr

    @property
    def mutual_information(self) -> float:
        """I(X; Y) in nats, for the labels as delivered: a Monte Carlo estimate, made on first use."""
        return self._information.value

    @property
    def mutual_information_stderr(self) -> float:
        """The standard error of `mutual_information`."""
        return self._information.stderr

    @cached_property
    def _error(self) -> Measurement:
        source, labels, known = self.definition.source, self.definition.labels, self.definition.known
        return known[BAYES] if BAYES in known else source.error(labels, known)

    @cached_property
    def _information(self) -> Measurement:
        return self.definition.source.information(self.definition.labels)

    @property
    def centers(self) -> Floats:
        """(k, n_features), or (k, m, n_features) for m clusters a class: the centres after the transforms.

        They are not the means after `Warp`, or for a density with a location of its own.
        """
        return self._classes("has no centres").centers

    def __repr__(self) -> str:
        known, report = self.definition.known, self.fit_report
        shown = [f'model="{report.model}"'] if report else []
        shown += [f"{kind}={known[kind].value:.6g}" for kind in (BAYES, BALANCED, CLEAN) if kind in known][:1]
        return (
            f"Problem({', '.join([f'k={self.k}', *shown])}, lam={self.lam:.6g}, n_features={self.n_features})"
        )

    def draw(self, key: Array, n_samples: int, *, lam: ArrayLike | None = None) -> tuple[Array, Array, Array]:
        """Independent rows on JAX's device, under `jit`, `vmap` and `scan` too, in JAX's default float type.

        Args:
            key: a JAX key, which may be traced. Different keys share no rows, and neither do different `n_samples`.
            n_samples: the number of rows, which is static.
            lam: an edge length in place of the problem's own, which may be traced. The transforms stay as they are.
                A traced one that is negative gives NaN.

        Returns:
            X, its labels y as in `sample_jax`, and the (n_samples, k) true log posteriors of those labels.
        """
        forks.require_jax()
        source, n = (
            self._classes("cannot draw under jit"),
            checks.count("n_samples", n_samples, most=2**31 - 1),
        )
        X, y, log_posterior = source.traced_rows(self.definition.labels, key, n, lam, self.definition.stream)
        return X, self.definition.names.of_labels(y), log_posterior

    def _stream_after(self, change: str) -> str:
        """Names the draws of a problem that this change derives, which no other problem shares."""
        return " " + hashlib.sha256(f"{self.definition.stream}/{change}".encode()).hexdigest()[:16]

    def with_priors(self, priors: ArrayLike | None) -> "Problem":
        """The same class distributions and transforms in other proportions.



        Args:
            priors: the k classes' probabilities, or None for equal ones.

        Returns:
            A new problem, with a Bayes error of its own. It shares no draws with this one, even under one seed.
        """
        labels = self.definition.labels._replace(priors=checks.priors(priors, self.k))
        stream = self._stream_after(f"priors {np.asarray(labels.priors).tolist()}")
        return Problem(replace(self.definition, labels=labels, known={}, stream=stream))

    def without_noise(self) -> "Problem":
        """The same problem with its labels as they are before label noise.

        Returns:
            A new problem, which shares no draws with this one. For the same rows with their clean labels, use
            `sample(clean_labels=True)`.
        """
        (priors, label_noise), stream = self.definition.labels, self._stream_after("without noise")
        known = {
            kind: error
            for kind, error in self.definition.known.items()
            if kind == CLEAN or not np.any(label_noise)
        }
        return Problem(replace(self.definition, labels=Labels(priors), known=known, stream=stream))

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
        source, names = self._classes("cannot select columns"), self.feature_names
        chosen = selection.column_numbers(columns, names)
        kept = self.definition.names._replace(features=[names[j] for j in chosen])
        narrower = selection.selected(source, self.definition.labels, chosen)
        return Problem(replace(narrower, names=kept, stream=self._stream_after(f"columns {chosen.tolist()}")))

    def to_json(self) -> str:
        """The problem with its solved λ. A custom density or a noise function is marked in it, but not stored.

        Returns:
            Versioned JSON.
        """
        return documents.dumps(schema.FORMAT, schema.VERSION, schema.encode(self.definition, self._error))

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
        return cls(schema.decode(documents.loads(text, schema.FORMAT, schema.VERSION), density, label_noise))
