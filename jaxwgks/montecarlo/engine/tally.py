"""The running totals of some samplers, on top of whatever a checkpoint held."""

from collections.abc import Callable
from typing import Any

from jaxwgks.base.random.streams import Stream
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint
from jaxwgks.montecarlo.engine.run import Run
from jaxwgks.montecarlo.sampling.intervals import Summary
from jaxwgks.montecarlo.sampling.method import Sampler


class Tally:
    """The samplers' runs, which go up to at most `limit` samples, by `stride` or more at a time.

    The samplers are those of the checkpoint from number `first` on.
    """

    def __init__(
        self,
        samplers: list[Sampler],
        stream: Stream,
        limit: int,
        checkpoint: Checkpoint | None = None,
        first: int = 0,
        *,
        sobol: bool,
        stride: int | None = None,
    ) -> None:
        self.limit, self._samplers, self._checkpoint, self._first = limit, samplers, checkpoint, first
        self._carried = dict(checkpoint.sums) if checkpoint else {}
        self._starts = (checkpoint and checkpoint.n_samples[first : first + len(samplers)]) or [0] * len(
            samplers
        )
        if checkpoint and max(self._starts) > limit:
            raise checkpoint.refusal(
                f"it holds {max(self._starts):,} samples, more than the {limit:,} asked for"
            )
        self._runs = [
            Run(s, stream, stride or limit, sobol, start)
            for s, start in zip(samplers, self._starts, strict=True)
        ]
        if checkpoint and not all(self._is_possible(i) for i, start in enumerate(self._starts) if start):
            raise checkpoint.refusal("it is damaged, and holds totals that no run could give")

    def _is_possible(self, i: int) -> bool:
        sampler, run = self._samplers[i], self._runs[i]
        for name, read in (("cells", sampler.summarize), ("classes", sampler.classwise)):
            sums = self._carried.get(f"{name} {self._first + i}")
            if sums is None and name == "cells":
                return False
            if sums is not None and read:
                empty = run.summary(read)
                if sums.shape != empty.sums.shape or not empty.plus(sums, self._starts[i]).is_possible():
                    return False
        return True

    @property
    def n_samples(self) -> list[int]:
        return [run.n for run in self._runs]

    def extend(self, stop: int, report: Callable[[int], Any], *, settle: bool = True) -> None:
        """Saves every few seconds, when it is interrupted, and with `settle` at its end."""

        def chunk_done(size: int) -> None:
            report(size)
            if self._checkpoint and self._checkpoint.is_due():
                self._record(save=True)

        before = self.n_samples
        try:
            for run in self._runs:
                run.extend(stop, chunk_done)
        except (KeyboardInterrupt, SystemExit):
            self._record(save=True)
            raise
        if self.n_samples != before:
            self._record(save=settle)

    def summaries(self, i: int) -> dict[str, Summary]:
        """Returns the summaries of sampler i: `cells`, and `classes` if all its samples went class by class."""
        sampler, run, start, found = self._samplers[i], self._runs[i], self._starts[i], {}
        for name, read in (("cells", sampler.summarize), ("classes", sampler.classwise)):
            sums = self._carried.get(f"{name} {self._first + i}")
            if read and (sums is not None or not start):
                fresh = run.summary(read)
                found[name] = fresh if sums is None else fresh.plus(sums, start)
        return found

    def _record(self, *, save: bool) -> None:
        if not self._checkpoint:
            return
        self._checkpoint.n_samples[self._first : self._first + len(self._runs)] = self.n_samples
        for i in range(len(self._runs)):
            self._checkpoint.sums |= {
                f"{name} {self._first + i}": s.sums for name, s in self.summaries(i).items()
            }
        if save:
            self._checkpoint.save()
