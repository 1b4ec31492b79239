import threading

import numpy as np
import scipy.linalg  # noqa: F401 (its own BLAS must be loaded before the settings are compared)
from threadpoolctl import threadpool_info, threadpool_limits

from tubule import Atlas
from tubule.execution.threads import one_blas_thread
from tubule.execution.workers import Workers
from tubule.refining import perceptron


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def test_an_atlas_learns_on_one_thread_and_leaves_the_callers_setting(monkeypatch):
    seen, fit = [], perceptron.fit
    monkeypatch.setattr(perceptron, "fit", lambda *a, **k: (seen.append(blas_threads()), fit(*a, **k))[1])
    labels = np.zeros((30, 30), int)
    labels[3:27, 12:17] = 1
    before = blas_threads()
    Atlas.learn([labels])
    assert seen == [{1}] and blas_threads() == before


def test_calls_that_overlap_leave_the_callers_setting_too():
    before, entered, leave = blas_threads(), threading.Event(), threading.Event()
    other = threading.Thread(target=one_blas_thread(lambda: (entered.set(), leave.wait(20))))
    one_blas_thread(lambda: (other.start(), entered.wait(20)))()
    leave.set()
    other.join()
    assert blas_threads() == before


def test_cases_side_by_side_each_get_one_blas_thread():
    with threadpool_limits(2, "blas"):
        found, _ = Workers(2).map("Counting", lambda _: blas_threads(), {"a": 0, "b": 0})
        assert (found, blas_threads()) == ({"a": {1}, "b": {1}}, {2})
