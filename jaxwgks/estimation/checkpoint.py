"""The file from which a run continues.

It holds each cell's sums and how many samples they cover. Nothing in it depends on chunks, padding or devices.
"""

import glob
import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxwgks import __version__
from jaxwgks.base import hosts, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.densities.schema import encode_density, is_same_density
from jaxwgks.io.archives import Arrays, read_archive, write_archive
from jaxwgks.io.atomic import PathLike, check_writable
from jaxwgks.kernels.classes import Classes

FORMAT, VERSION = "jaxwgks checkpoint", 1
INTERVAL = 3.0  # seconds between saves


def _digest(values: Any) -> str | None:
    return None if values is None else hashlib.sha256((np.asarray(values, "<f8") + 0.0).tobytes()).hexdigest()


class Checkpoint:
    """Opens `path` for one request, and refuses a file that holds another. `method` may be `auto`."""

    def __init__(
        self,
        path: PathLike,
        task: str,
        seed: int,
        method: str,
        k: Floats,
        lam: Floats,
        classes: Classes | None,
    ) -> None:
        self.path, self._lam, self._classes = Path(path).expanduser(), lam.ravel(), classes
        self._request = {
            "task": task,
            "seed": seed,
            "k": _digest(k),
            "centers": classes and _digest(classes.centers),
            "priors": classes and _digest(classes.priors),
        }
        self._density = classes and encode_density(classes.density, classes.dim)
        self.method = method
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
        lam, density, classes = arrays.pop("lam"), fields["density"], self._classes
        same = {name: fields[name] == value for name, value in self._request.items()}
        # A λ that was solved for differs in its last bits from one device to another.
        same["lam"] = lam.shape == self._lam.shape and np.allclose(lam, self._lam, rtol=1e-11, atol=0)
        same["method"] = self.method in ("auto", fields["method"])
        same["density"] = (
            is_same_density(density, classes.density, classes.dim)
            if density and classes
            else density == self._density
        )
        if not all(same.values()):
            raise ValueError(
                f"it was made with another {' and '.join(n for n, ok in same.items() if not ok)}"
            )
        self.method, self.rtol, self.n_samples, self.sums = (
            fields["method"],
            fields["rtol"],
            fields["n_samples"],
            arrays,
        )

    def save(self, state: Callable[[], tuple[list[int], Arrays]], *, now: bool) -> None:
        """Stores `state()` if `now`, or if the last save is a few seconds old."""
        if not hosts.is_leader() or not (now or time.monotonic() - self._saved >= INTERVAL):
            return
        self._saved = time.monotonic()
        n_samples, sums = state()
        fields = {**self._request, "density": self._density, "method": self.method, "rtol": self.rtol}
        fields |= {"n_samples": n_samples, "version": __version__, "device": runtime.device_name()}
        write_archive(self.path, FORMAT, VERSION, fields, {"lam": self._lam, **sums})
        if now:  # a kill during a save leaves its draft behind
            for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.{'?' * 8}.part"):
                draft.unlink(missing_ok=True)
