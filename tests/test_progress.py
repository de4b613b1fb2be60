"""Large grids and large problems say that they are at work, and print in bounded memory."""

import json
import time

import numpy as np
import pytest

import jaxwgks as jw
from jaxwgks.cli import output


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr("jaxwgks.base.progress._DELAY", 0.0)


@pytest.fixture
def steps(monkeypatch):
    seen = []
    monkeypatch.setattr("tqdm.std.tqdm.update", lambda bar, n: seen.append(n))
    return seen


def test_exact_grids_count_their_cells(capsys, steps):
    lam = np.linspace(0, 8, 600)
    jw.bayes_error(lam, 10, progress=True)
    assert "/600" in capsys.readouterr().err and sum(steps) == 600 > max(steps)
    jw.bayes_error(lam, 10, progress=False)
    assert not capsys.readouterr().err


def test_long_output_is_printed_in_parts(cli, monkeypatch, steps):
    line = "error --k 2,3,4,5,6 --lam 0,1,2"
    whole, table = cli(f"{line} --json")[1], cli(line)[1]
    assert whole == json.dumps(json.loads(whole)) + "\n"
    for size in (2, 7):
        monkeypatch.setattr(output, "_AT_ONCE", size)
        for flag, expected in (("--json", whole), ("", table)):
            steps.clear()
            _, out, err = cli(f"{line} {flag}")
            assert out.split() == expected.split() and "printing" in err
            assert sum(steps) == 45 and max(steps) <= 3 * size
    assert not cli(f"{line} --quiet")[2]


@pytest.fixture
def until_it_says(capsys, monkeypatch):
    """Makes a stand-in for slow work, which is interrupted once the word is on standard error."""
    monkeypatch.setattr("jaxwgks.base.progress._DELAY", 0.01)

    def stand_in(word):
        def slow(*_, **__):
            for _ in range(500):
                if word in capsys.readouterr().err:
                    raise KeyboardInterrupt
                time.sleep(0.01)
            pytest.fail(f"{word!r} was never shown")

        return slow

    return stand_in


def test_a_sweep_speaks_while_it_prepares(cli, monkeypatch, until_it_says):
    monkeypatch.setattr("jaxwgks.montecarlo.engine.grid.as_model", until_it_says("estimate"))
    assert "interrupted" in cli("sweep --k 2,3 --lam-grid 0 8 5")[2]


def test_evaluate_speaks_while_its_first_batch_runs(until_it_says):
    with pytest.raises(KeyboardInterrupt):
        jw.evaluate(until_it_says("evaluating"), jw.Problem(2, lam=1.0), n_samples=100, progress=True)
