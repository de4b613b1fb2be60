"""The source whose rows come from densities around centres, and then go through transforms."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, memory, runtime, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array, is_traced, jax, jnp
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import frozen, warn
from jaxwgks.data import difficulty, noise
from jaxwgks.data.bending import warn_if_linear
from jaxwgks.data.columns import read_rows
from jaxwgks.data.dataset import Model
from jaxwgks.data.difficulty import Setting
from jaxwgks.data.posterior import over_rows, traced_log_posterior
from jaxwgks.data.roles import feature_roles
from jaxwgks.data.rows import Draw, Share, rebatched
from jaxwgks.data.source import Batch, Definition, Labels, Measurement, Request, Source
from jaxwgks.data.traced import traced_rows
from jaxwgks.io.atomic import PathLike
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, as_model
from jaxwgks.models.clusters import unit_centers
from jaxwgks.transforms.placement import Placement, place, widest
from jaxwgks.transforms.steps import Transform

MAX_CLASSES = checks.MAX_PRIORS
_SHARE_ROWS = 2**17  # which tell the labels' shares well enough to move the information by about k·4e-6
_FEW_FEATURES = 500  # Transforms of no more features than this are fitted before a bar could appear.


@dataclass(frozen=True, eq=False)
class ClassSource(Source):
    """Classes at one λ. The transforms adapt to that λ and to the priors of `classes`, whatever priors are drawn."""

    classes: ClassModel
    lam: float
    transforms: tuple[Transform, ...] = ()
    seed: int = 0  # of the transforms
    error_tol: float | None = None
    progress: bool | None = None
    points: str = "sobol"  # of the estimates, and never of the rows

    @cached_property
    def placement(self) -> Placement:
        slow = self.transforms and widest(self.classes, self.transforms) > _FEW_FEATURES
        with progress_bar(None, "fitting the transforms", self.progress, "") if slow else nullcontext():
            return place(self.classes, self.lam, self.transforms, self.seed)

    @property
    def k(self) -> int:
        return self.classes.k

    @property
    def n_features(self) -> int:
        return self.placement.n_features

    @property
    def edge_length(self) -> float:
        return self.lam

    @cached_property
    def centers(self) -> Floats:
        k, m = self.k, self.classes.m
        checks.fits_memory(f"the {k * m:,} centres", 24 * k * m * self.n_features)
        x = self.lam * unit_centers(self.classes.centers, k, np.arange(k * m), float)
        for step in self.placement.maps:
            x = step.apply(x, np.zeros((k * m, step.n_noise)))
        return frozen(x if m == 1 else x.reshape(k, m, -1))

    def model(self, labels: Labels) -> Model:
        classes = replace(self.classes, priors=labels.priors)
        return Model(classes, self.lam, self.placement.maps, noise.as_operand(labels.noise))

    def check(self, labels: Labels) -> None:
        """Refuses transforms or a noise function that do not work on these classes."""
        self.model(labels)
        if callable(labels.noise):
            self.noise_marks(labels)

    def noise_marks(self, labels: Labels) -> Floats:
        """Returns a noise function's matrices at some fixed rows, which check it and later identify it."""
        x = np.empty((max(2, min(64, 2**12 // self.k**2)), self.n_features))
        Draw(
            self.model(Labels(labels.priors)), self.n_features, len(x), 0, False, x.dtype, "noise function"
        ).fill(x)
        return noise.matrices_at(labels.noise, x, self.k)

    def setting(self, labels: Labels, checkpoint: PathLike | None = None) -> Setting:
        def model_at(lam: float) -> Model:
            return (self if lam == self.lam else replace(self, lam=float(lam))).model(labels)

        classes, effort = replace(self.classes, priors=labels.priors), (self.error_tol, self.progress)
        marks = partial(self.noise_marks, labels)
        return Setting(classes, labels.noise, *effort, model_at, marks, checkpoint, self.points)

    def error(self, labels: Labels, known: Mapping[str, Measurement]) -> Measurement:
        return difficulty.bayes_error(self.lam, self.setting(labels), known)

    def information(self, labels: Labels) -> Measurement:
        def shares() -> Floats:
            batches = self.batches(labels, Request(_SHARE_ROWS, 0, False), Share(0, 2**10, 2**10))
            return np.sum([self.posterior_of(labels, each.rows).sum(0) for each in batches], 0) / _SHARE_ROWS

        return difficulty.information(self.lam, self.setting(labels), shares)

    def feature_roles(self) -> list[str]:
        return feature_roles(replace(self.classes, priors=None), self.lam, self.placement.maps)

    def row_bytes(self, dtype: np.dtype[Any]) -> int:
        return self.n_features * dtype.itemsize + 16

    def draw(self, labels: Labels, request: Request, share: Share = Share()) -> Draw:  # noqa: B008
        n, seed, stratify, dtype, stream, every_class, fused_warps = request
        if self.placement.is_too_coarse(dtype):
            remedy = "use float64" if dtype == np.float32 else "move its centres nearer the origin"
            warn(f"{dtype} is too coarse for this problem, and rounding may change its Bayes error; {remedy}")
        options = {"every_class": every_class, "fused_warps": fused_warps}
        return Draw(
            self.model(labels), self.n_features, n, seed, stratify, dtype, f"sample{stream}", share, **options
        )

    def whole(self, labels: Labels, request: Request) -> Batch:
        draw, dtype = self.draw(labels, request), request.dtype
        self.check_rows(draw.n, dtype)
        batch = Batch(
            np.empty((draw.n, self.n_features), dtype), *(np.empty(draw.n, np.int64) for _ in range(2))
        )
        draw.fill(*batch)
        return batch

    def batches(self, labels: Labels, request: Request, share: Share) -> Iterator[Batch]:
        draw = self.draw(labels, request, share)
        return map(Batch._make, rebatched(draw.tiles(), share.length, draw.n))

    def clean_labels(self, labels: Labels, request: Request) -> Integers:
        n, seed, stratify, _, stream, *_ = request
        checks.fits_memory(f"{n:,} labels", 8 * (n or 0))
        found = np.empty(n or 0, np.int64)
        Draw(self.model(Labels(labels.priors)), 8, n, seed, stratify, None, f"sample{stream}").fill(found)
        return found

    def _require_precision(self, dtype: np.dtype[Any]) -> None:
        if dtype == np.float32 and self.placement.is_too_coarse(dtype):
            raise ValueError(
                "float32 is too coarse for this problem, and rounding would change its Bayes error; enable x64 in JAX"
            )

    def traced_rows(
        self, labels: Labels, key: Any, n: int, lam: Any, stream: str
    ) -> tuple[Array, Array, Array]:
        self._require_precision(jax.dtypes.canonicalize_dtype(float))
        return traced_rows(self.model(labels), key, n, lam, stream)

    def on_device(self, labels: Labels, request: Request, integer: Any) -> tuple[Array, Array]:
        self._require_precision(request.dtype)
        n = request.n or 0
        # Joining the tiles copies them.
        self.check_rows(n, request.dtype, self.n_features, memory.fits_device)
        if runtime.on_cpu():  # Joining the tiles in JAX would compile for each n.
            return super().on_device(labels, request, integer)
        tiles = self.draw(labels, request).each_tile(
            lambda first, tile: (tile[0][: n - first], tile[1][: n - first].astype(integer))
        )
        X, y = map(jnp.concatenate, zip(*tiles, strict=True))
        return X, y

    def read_rows(self, X: Any, names: list[str]) -> tuple[Any, list[Any] | None]:
        return read_rows(X, names)

    def over_rows(
        self, labels: Labels, X: Any, names: list[str], width: int, finish: Callable[[Any], Any]
    ) -> Any:
        if not isinstance(X, list | tuple) and is_traced(X):  # A list would be slow to search.
            return finish(traced_log_posterior(self.model(labels), X, self.n_features))
        return over_rows(self.model(labels), read_rows(X, names)[0], width, finish)

    def posterior_of(self, labels: Labels, rows: Any) -> Floats:
        return over_rows(self.model(labels), np.asarray(rows, float), self.k, np.exp)


def checked_source(
    k: int,
    *,
    priors: ArrayLike | None = None,
    density: Any = None,
    centers: Centers = None,
    label_noise: noise.Noise = 0.0,
    transforms: Iterable[Transform] = (),
    seed: seeds.Seed = 0,
    error_tol: float | None = None,
    progress: bool | None = None,
    points: str = "sobol",
) -> tuple[ClassSource, Labels]:
    """Checks the arguments of `Problem` that do not concern λ, and returns their source at λ = 0."""
    k = checks.count("k", k, 2, MAX_CLASSES)
    steps = tuple(transforms) if isinstance(transforms, Iterable) else (transforms,)
    if strays := [step for step in steps if not isinstance(step, Transform)]:
        raise ValueError(f"transforms must be objects such as transforms.Rotate(); got {strays[0]!r:.60}")
    seed, label_noise = seeds.as_integer(seed), noise.checked_noise(label_noise, k)
    error_tol = None if error_tol is None else checks.positive("error_tol", error_tol)
    progress = None if progress is None else checks.flag("progress", progress)
    classes = as_model(k, density, centers, priors)
    classes.check_size()
    source = ClassSource(classes, 0.0, steps, seed, error_tol, progress, checks.kind_of_points(points))
    return source, Labels(classes.priors, label_noise)


def define(kind: str, value: Any, *, checkpoint: PathLike | None = None, **arguments: Any) -> Definition:
    """Defines the problem whose `kind` of error, or whose "lam", has this value.

    `arguments` are those of `checked_source`.
    """
    source, labels = checked_source(**arguments)
    known: dict[str, Measurement] = {}
    if kind != "lam":
        if not source.classes.is_exact or callable(labels.noise):
            source.check(labels)  # before a search, which may be long
        value, known = difficulty.for_target(kind, value, source.setting(labels, checkpoint))
    source = replace(source, lam=checks.non_negative("lam", value))
    source.check(labels)
    warn_if_linear(source.model(labels), source.n_features)
    return Definition(source, labels, known=known)
