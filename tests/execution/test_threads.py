import threading

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from tubule import Atlas
from tubule.execution.threads import one_blas_thread
from tubule.refining import perceptron


def blas_threads():
    return {
        one["num_threads"]
        for one in threadpool_info()
        if "numpy" in one["filepath"].split("site-packages")[-1]
    }


def test_an_atlas_learns_on_one_thread_and_leaves_the_callers_setting(monkeypatch):
    seen, fit = [], perceptron.fit
    monkeypatch.setattr(perceptron, "fit", lambda *a, **k: (seen.append(blas_threads()), fit(*a, **k))[1])
    labels = np.zeros((30, 30), int)
    labels[3:27, 12:17] = 1
    with threadpool_limits(2, "blas"):
        Atlas.learn([labels])
        assert seen == [{1}] and blas_threads() == {2}


def test_the_limit_lasts_until_the_last_thread_has_left():
    entered, leave = threading.Event(), threading.Event()
    other = threading.Thread(target=one_blas_thread(lambda: (entered.set(), leave.wait(20))))
    with threadpool_limits(2, "blas"):
        with one_blas_thread:
            other.start()
            entered.wait(20)
        assert blas_threads() == {1}
        leave.set()
        other.join()
        assert blas_threads() == {2}
