import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import jaxwgks as jw
from jaxwgks.base.threads import one_thread


def threads():
    return {pool["num_threads"] for pool in threadpool_info()}


def test_threads_that_overlap_leave_no_limit_behind():
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with one_thread():
            entered.set()
            may_leave.wait()

    with threadpool_limits(2):
        before, thread = threads(), threading.Thread(target=other)
        with one_thread():
            thread.start()
            entered.wait()
        may_leave.set()
        thread.join()
        assert threads() == before


def test_a_fit_runs_on_one_thread(monkeypatch):
    boosted, seen = pytest.importorskip("sklearn.ensemble").HistGradientBoostingClassifier, []
    fit = boosted.fit
    monkeypatch.setattr(boosted, "fit", lambda *given: seen.append(threads()) or fit(*given))
    y = np.arange(60) % 2
    with threadpool_limits(2):
        before = threads()
        jw.Problem.fit(np.random.default_rng(0).normal(size=(60, 2)) + y[:, None], y, model="gaussian")
        assert seen == [{1}] * 3 and threads() == before
