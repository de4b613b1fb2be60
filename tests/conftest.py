import contextlib
import json
import os

import pytest

# Test processes share the GPU, if there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Two test processes whose OpenMP threads each spin on every core slow scikit-learn's fits a hundredfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Most tests spend longer on compiling than on running, and these take a fifth off that.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
)


@pytest.fixture(autouse=True, scope="session")
def cache_folder(tmp_path_factory):
    """Commands that tests start must not fill the user's cache. All tests and workers share their compiled programs."""
    import jax

    own = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str(own / "cache")
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    jax.config.update("jax_compilation_cache_dir", str(shared / "programs"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture
def drawn(monkeypatch):
    """A list that gains the first and the last sample index of each chunk that the engine draws."""
    from jaxwgks.montecarlo.engine.run import Run

    spans, draw = [], Run._draw

    def recorded(run, span):
        spans.extend([span] if span[1] else [])  # An empty chunk only compiles the program.
        return draw(run, span)

    monkeypatch.setattr(Run, "_draw", recorded)
    return spans


@pytest.fixture
def compilations():
    """A context manager whose list gains an entry for each program that XLA compiles, in any thread."""
    from jax import monitoring

    @contextlib.contextmanager
    def count():
        seen = []

        def listen(event, duration, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details)

        monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            monitoring.unregister_event_duration_listener(listen)

    return count


class Cli:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line):
        from jaxwgks.cli import main

        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *self.capsys.readouterr()

    def json(self, line):
        status, out, err = self(line + " --json")
        assert status == 0, err
        return json.loads(out)

    def refuses(self, line, cause):
        status, out, err = self(line)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        assert cause in err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """The command line, run in this process from an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Cli(capsys)
