import logging
import os
import socket
import threading
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
from clusters import local_cluster

from tubule.errors import InputError
from tubule.execution.memory import reserve
from tubule.execution.workers import Workers


@pytest.fixture(scope="module")
def scheduler():
    with local_cluster() as address:
        yield address


def each(function, cases, **options):
    return Workers(**options).map("Testing", function, dict(zip("abcdef", cases, strict=False)))


def invert(number):
    if number == 0:
        raise InputError("zero has no inverse.")
    return 1 / number


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order_and_a_bad_case_loses_no_other(threads):
    ticks = []
    results = each(
        invert, [1, 0, 4], threads=threads, progress=lambda *_: nullcontext(lambda: ticks.append(1))
    )
    assert results == ({"a": 1, "c": 0.25}, {"b": "zero has no inverse."}) and list(results[0]) == ["a", "c"]
    assert len(ticks) == 3


def test_a_fault_in_the_program_is_not_taken_for_bad_input():
    with pytest.raises(TypeError):
        each(invert, [1, "text"], threads=2)


def test_cases_run_together_only_as_far_as_the_memory_allows():
    held, peaks, both = [], [], threading.Barrier(2, timeout=20)

    def work(gigabytes):
        with reserve(gigabytes * 1e9):
            held.append(gigabytes)
            if gigabytes == 1:
                both.wait()
            time.sleep(0.01)
            peaks.append(tuple(held))
            held.remove(gigabytes)

    each(work, [1, 1], threads=4, memory=2.5)
    each(work, [0.9, 0.9, 0.9, 9, 0.9, 0.9], threads=4, memory=2.5)
    assert all(sum(peak) <= 2.5 or peak == (9,) for peak in peaks)
    assert len(peaks) == 8


def test_a_worker_that_is_killed_loses_no_case(scheduler, tmp_path):
    def work(number, marker):
        if number == 2 and not marker.exists():
            marker.touch()
            os._exit(9)
        return number**2

    done, errors = each(partial(work, marker=tmp_path / "died"), range(6), scheduler=scheduler)
    assert list(done.values()) == [0, 1, 4, 9, 16, 25] and not errors
    assert (tmp_path / "died").exists()


def test_a_case_that_kills_every_worker_fails_alone(scheduler):
    done, errors = each(lambda number: os._exit(9) if number == 1 else number, range(4), scheduler=scheduler)
    assert done == {"a": 0, "c": 2, "d": 3} and list(errors) == ["b"]


def test_relative_paths_hold_on_a_worker_in_another_folder(scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("first").write_text("1")
    Path("second").write_text("2")
    work = partial(lambda one, case: one.read_text() + case["deep"][0].read_text(), Path("first"))
    assert each(work, [{"deep": [Path("second")]}], scheduler=scheduler) == ({"a": "12"}, {})


def test_bad_input_and_warnings_come_back_from_workers(scheduler, caplog):
    def work(case):
        logging.getLogger("tubule").warning("%s looks odd", case[1])
        raise InputError(f"{case[1]} is bad")

    assert each(work, [(len, "100%")], scheduler=scheduler) == ({}, {"a": "100% is bad"})
    assert "100% looks odd" in caplog.messages


def test_a_scheduler_that_does_not_answer_gets_a_remedy(monkeypatch):
    monkeypatch.setattr("tubule.execution.workers._CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            each(invert, [1], scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(InputError, match="empty"):
        each(invert, [1], scheduler="")
