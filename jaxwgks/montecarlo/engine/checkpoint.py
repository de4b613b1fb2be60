"""The file from which a run continues.

It holds each cell's sums and how many samples they cover. Nothing in it depends on chunks, padding or devices.
"""

import hashlib
import time
from typing import Any

import numpy as np

from jaxwgks import __version__
from jaxwgks.base import checks, hosts, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import jax
from jaxwgks.densities.schema import encode_density, is_same_density
from jaxwgks.io.archives import Arrays, read_archive, write_archive
from jaxwgks.io.atomic import PathLike, check_writable, checked_path
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.statistics import Statistic

FORMAT, VERSION = "jaxwgks checkpoint", 3
INTERVAL = 3.0  # seconds between saves: little work to lose, and little time spent on writing


def _digest(values: Any) -> str | None:
    return None if values is None else hashlib.sha256((np.asarray(values, "<f8") + 0.0).tobytes()).hexdigest()


def statistic_mark(statistic: Statistic) -> list[Any] | None:
    """Returns what tells a statistic from every other, as plain values. Files without one hold the Bayes error."""
    return None if statistic.is_error else [statistic.name, *map(_digest, statistic.arguments())]


def model_mark(model: ClassModel) -> list[Any]:
    """Returns what tells a model's centres, priors and parameters from another's, as plain values."""
    return list(map(_digest, [model.centers, model.priors, *jax.tree.leaves(model.densities)]))


def _checksums(arrays: Arrays) -> str:
    digests = [(name, array.shape, _digest(array)) for name, array in sorted(arrays.items())]
    return hashlib.sha256(repr(digests).encode()).hexdigest()


class Checkpoint:
    """Opens `path` for one request, and refuses a file that holds another. `method` may be `auto`.

    `cells` are the request's λ, or its target errors. `options` is whatever else must match, as plain values.
    A file of independent samples continues with those, whatever `points` says.
    """

    def __init__(
        self,
        path: PathLike,
        task: str,
        seed: int,
        method: str,
        k: Floats,
        cells: Floats,
        model: ClassModel,
        options: Any = None,
        *,
        points: str,
    ) -> None:
        self.path, self._cells, self._model = checked_path("checkpoint", path), cells.ravel(), model
        self._request = {"task": task, "seed": seed, "k": _digest(k), "clusters": model.m, "options": options}
        self._request |= {"centers": _digest(model.centers), "priors": _digest(model.priors)}
        self._densities = [encode_density(density, model.dim) for density in model.densities]
        self.method, self.points = method, points
        self.rtol: float | None = None
        self.n_samples: list[int] = []  # of each sampler
        self.sums: Arrays = {}
        self._saved = time.monotonic()
        if content := hosts.on_leader(self._read):
            try:
                self._adopt(*read_archive(content, FORMAT, VERSION))
            except ValueError as error:
                raise self.refusal(str(error)) from None

    def refusal(self, cause: str) -> ValueError:
        return ValueError(
            f"cannot continue the checkpoint {self.path}: {cause}; it is untouched, so name another file"
        )

    def _read(self) -> bytes | None:
        check_writable(self.path)
        if not self.path.exists():
            return None
        if not (content := self.path.read_bytes()):
            raise self.refusal("it is empty")
        return content

    def _adopt(self, fields: dict[str, Any], arrays: Arrays) -> None:
        model = self._model
        if fields["arrays_checksum"] not in (None, _checksums(arrays)):
            raise ValueError("it is damaged or was edited, and its totals fail their checksum")
        cells = arrays.pop("lam")
        same = {name: fields[name] == value for name, value in self._request.items() if name != "options"}
        same |= {
            name: (fields["options"] or {}).get(name) == v
            for name, v in (self._request["options"] or {}).items()
        }
        # A λ that was solved for differs in its last bits from one device to another.
        name = "lam" if self._request["task"] in ("estimate", "table") else "error"
        same[name] = cells.shape == self._cells.shape and np.allclose(cells, self._cells, rtol=1e-11, atol=0)
        same.setdefault("method", self.method in ("auto", fields["method"]))
        same["kind of points"] = fields["points"] in ("random", self.points)
        same["density"] = len(fields["densities"]) == len(model.densities) and all(
            is_same_density(*pair, model.dim)
            for pair in zip(fields["densities"], model.densities, strict=True)
        )
        if not all(same.values()):
            raise ValueError(
                f"it was made with another {' and '.join(n for n, ok in same.items() if not ok)}"
            )
        self.n_samples = [checks.count("its number of samples", n, 0) for n in fields["n_samples"]]
        self.method, self.rtol, self.sums = fields["method"], fields["rtol"], arrays
        self.points = fields["points"]

    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= INTERVAL

    def save_if_due(self) -> None:
        if self.is_due():
            self.save()

    def save(self) -> None:
        if hosts.is_leader():
            arrays = {"lam": self._cells, **self.sums}
            fields = {**self._request, "densities": self._densities, "method": self.method, "rtol": self.rtol}
            fields |= {"points": self.points, "n_samples": self.n_samples}
            fields |= {"version": __version__, "device": runtime.device_name()}
            write_archive(
                self.path, FORMAT, VERSION, {**fields, "arrays_checksum": _checksums(arrays)}, arrays
            )
        self._saved = time.monotonic()
