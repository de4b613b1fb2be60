"""The Monte Carlo runs of a search, which a checkpoint keeps by their number."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.random.streams import Stream, named_stream
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint
from jaxwgks.montecarlo.engine.run import Run
from jaxwgks.montecarlo.engine.tally import Tally
from jaxwgks.montecarlo.sampling.intervals import Summary
from jaxwgks.montecarlo.sampling.method import Method, Request


class Passes:
    """Draws the passes of a search. With a checkpoint, a search that starts again finds its passes done."""

    def __init__(
        self, seed: int, points: str, checkpoint: Checkpoint | None, report: Callable[[int], Any]
    ) -> None:
        self.seed, self.report, self._checkpoint = seed, report, checkpoint
        self.points = checkpoint.points if checkpoint else points
        self._done, self._streams = 0, dict[int, int]()

    def fresh_stream(self, k: int) -> Stream:
        self._streams[k] = self._streams.get(k, 0) + 1
        return named_stream(self.seed, f"solve {k} {self._streams[k]}")

    def run(self, method: Method, request: Request, values: Floats, n: int, stream: Stream) -> Summary:
        """Returns the summary of n samples. `values` are those of the parameter that the request is for."""
        sampler, sobol = method.sampler(request), method.draws_sobol(self.points, request.model)
        if self._checkpoint:
            shape = Run(sampler, stream, n, sobol).summary(sampler.summarize).sums.shape
            self._forget_if_other(self._checkpoint, shape, np.append(values, n))
        tally = Tally([sampler], stream, n, self._checkpoint, self._done, sobol=sobol)
        tally.extend(n, self.report, settle=False)
        self._done += 1
        return tally.summaries(0)["cells"]

    def _forget_if_other(self, saved: Checkpoint, shape: tuple[int, ...], asked: Floats) -> None:
        """On another device or under another release a search may take another course, and goes on from there."""
        name = f"pass {self._done}"
        before, sums = saved.sums.get(name, asked), saved.sums.get(f"cells {self._done}")
        same = before.shape == asked.shape and np.allclose(before, asked, rtol=1e-9, atol=0)
        if not same or (sums is not None and sums.shape != shape):
            del saved.n_samples[self._done :]
            for key in list(saved.sums):
                if (words := key.split())[0] != "quadrature" and int(words[1]) >= self._done:
                    del saved.sums[key]
        saved.sums[name] = asked


@contextmanager
def opened_passes(
    seed: int, points: str, saved: Checkpoint | None, progress: bool | None
) -> Iterator[Passes]:
    """Gives the passes of a search under its progress bar, and saves them once it has ended."""
    with progress_bar(None, "search", progress) as bar:
        yield Passes(seed, points, saved, bar.update)
    if saved:
        saved.save()
