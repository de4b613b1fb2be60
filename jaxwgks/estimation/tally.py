"""The running totals of a request's samplers, on top of whatever a checkpoint held."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.estimation.checkpoint import Checkpoint
from jaxwgks.estimation.engine import Run
from jaxwgks.estimation.intervals import Summary
from jaxwgks.estimation.samplers import Sampler
from jaxwgks.io.archives import Arrays


class Tally:
    """`limit` is the most samples that will be asked for."""

    def __init__(
        self,
        samplers: list[Sampler],
        stream: NDArray[np.uint32],
        limit: int,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._samplers, self._checkpoint = samplers, checkpoint
        self._carried = checkpoint.sums if checkpoint else {}
        self._starts = (checkpoint and checkpoint.n_samples) or [0] * len(samplers)
        if checkpoint and max(self._starts) > limit:
            raise checkpoint.refusal(
                f"it holds {max(self._starts):,} samples, more than the {limit:,} asked for"
            )
        self._runs = [
            Run(s.job, stream, limit, start) for s, start in zip(samplers, self._starts, strict=True)
        ]

    @property
    def n_samples(self) -> list[int]:
        return [run.n for run in self._runs]

    def extend(self, stop: int, report: Callable[[int], Any]) -> None:
        def chunk_done(size: int) -> None:
            report(size)
            self._save(now=False)

        before = self.n_samples
        for run in self._runs:
            run.extend(stop, chunk_done)
        self._save(now=self.n_samples != before)

    def summaries(self, i: int) -> dict[str, Summary]:
        """Of sampler i: `cells`, and `classes` if it goes class by class."""
        sampler, run, start = self._samplers[i], self._runs[i], self._starts[i]
        readers = {"cells": sampler.summarize, "classes": sampler.classwise}
        fresh = {name: read(run.totals, run.n - start) for name, read in readers.items() if read}
        return {
            name: s.plus(self._carried[f"{name} {i}"], start) if start else s for name, s in fresh.items()
        }

    def _state(self) -> tuple[list[int], Arrays]:
        indices = range(len(self._runs))
        return self.n_samples, {
            f"{name} {i}": s.sums for i in indices for name, s in self.summaries(i).items()
        }

    def _save(self, *, now: bool) -> None:
        if self._checkpoint:
            self._checkpoint.save(self._state, now=now)
