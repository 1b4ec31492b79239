"""Run a function on each case, in threads or on a Dask cluster. One bad case loses no other."""

import io
import logging
import pickle
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sized
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from tubule.errors import InputError, require
from tubule.execution.memory import Budget
from tubule.execution.stages import Progress, silent
from tubule.execution.threads import blas_in_one_thread, thread_count

Case = TypeVar("Case")
Result = TypeVar("Result")

DEFAULT_MEMORY = 4.0
"""GB that the cases in progress may reserve together."""

_CONNECT_SECONDS = 10
_logger = logging.getLogger("tubule")


@dataclass(frozen=True)
class Workers:
    """Where the cases of a job run.

    Attributes
    ----------
    threads : int, optional
        Cases in progress at once on this machine; all cores by default.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then do the cases. They must see the same files.
    memory : float, optional
        GB that the cases in progress on this machine may `reserve` together.

    Examples
    --------
    >>> Workers().map("Counting", len, {"first": "ab", "second": "c"})
    ({'first': 2, 'second': 1}, {})
    """

    threads: int | None = None
    scheduler: str | None = None
    memory: float | None = None
    progress: Progress = silent

    def map(
        self, stage: str, function: Callable[[Case], Result], cases: Mapping[str, Case]
    ) -> tuple[dict[str, Result], dict[str, str]]:
        """Return `function(case)` by name, in order; and why each case failed whose input or worker did."""
        if self.scheduler is None:
            budget = Budget((self.memory or DEFAULT_MEMORY) * 1e9)
            outcomes = _in_threads(function, cases, thread_count(self.threads), budget)
        else:
            outcomes = _on_cluster(function, cases, self.scheduler)
        ended = dict.fromkeys(cases)
        # After an error or Ctrl-C, cases that have not begun are dropped.
        with self.progress(stage, len(cases)) as advance, closing(outcomes):
            for name, outcome in outcomes:
                ended[name] = outcome
                advance()
        errors = {name: one.message for name, one in ended.items() if isinstance(one, _Failure)}
        return {name: cast(Result, one) for name, one in ended.items() if name not in errors}, errors

    def map_all(
        self, stage: str, function: Callable[[str], Result], names: Iterable[str]
    ) -> dict[str, Result]:
        """Return `function(name)` for each name, or raise one error that lists every failure."""
        done, errors = self.map(stage, function, {name: name for name in names})
        if errors:
            raise InputError("\n".join(dict.fromkeys(errors.values())))
        return done

    def threads_within(self, cases: Sized) -> int:
        """Return the threads that each case can use inside itself, without crowding the others."""
        return 1 if self.scheduler else max(1, thread_count(self.threads) // max(len(cases), 1))


@dataclass(frozen=True)
class _Failure:
    message: str


def _attempt(function: Callable[[Case], Result], case: Case) -> Result | _Failure:
    try:
        return function(case)
    except (InputError, OSError) as error:
        return _Failure(str(error))
    except MemoryError:
        return _Failure("out of memory. Use fewer threads, or a machine with more.")


def _in_threads(
    function: Callable[[Any], Any], cases: Mapping[str, Any], threads: int, budget: Budget
) -> Generator[tuple[str, Any], None, None]:
    if min(threads, len(cases)) <= 1:
        yield from ((name, _attempt(function, case)) for name, case in cases.items())
        return
    pool = ThreadPoolExecutor(threads, initializer=budget.join)
    with blas_in_one_thread():  # The cases fill the cores already.
        try:
            names = {pool.submit(_attempt, function, case): name for name, case in cases.items()}
            for future in as_completed(names):
                yield names[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _on_cluster(
    function: Callable[[Any], Any], cases: Mapping[str, Any], address: str
) -> Generator[tuple[str, Any], None, None]:
    if not address.strip():  # Dask would start a cluster of its own.
        raise InputError(
            "the scheduler's address is empty. Give one, or leave it out to run on this machine."
        )
    require("distributed")
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address} ({error}). "
            "Start one with `dask scheduler`, or leave the address out to run on this machine."
        ) from error
    with client:
        work = _pickled(function)
        if not client.nthreads():
            _logger.info("Waiting for a worker to join %s.", address)

        def run(names: Iterable[str]) -> Generator[tuple[str, Any], None, list[str]]:
            """Yield the results of some cases; return those that Dask gave up as their workers died."""
            tasks = {name: partial(_attempt_remotely, work, _pickled(cases[name])) for name in names}
            futures = {client.submit(task, pure=False): name for name, task in tasks.items()}
            killed = []
            for future in distributed.as_completed(list(futures), loop=client.loop):
                try:
                    result, warnings = future.result()
                except distributed.KilledWorker:
                    killed.append(futures[future])
                    continue
                except ImportError as error:
                    raise InputError(
                        f"a worker cannot run this ({error}). Install the same Tubule on each."
                    ) from error
                except distributed.client.FutureCancelledError as error:
                    raise InputError(f"the Dask scheduler at {address} dropped the job: {error}") from error
                for warning in warnings:
                    _logger.warning("%s", warning)
                yield futures[future], result
            return killed

        # Dask also blames the cases that only shared a worker with the one that killed it.
        suspects = yield from run(cases)
        for name in suspects:
            if len(suspects) == 1 or (yield from run([name])):
                yield name, _Failure("each worker that tried this case died. Give the workers more memory.")


def _pickled(value: object) -> bytes:
    """Pickle with every path made absolute, since a worker runs in another folder."""
    from cloudpickle import Pickler

    class Anchoring(Pickler):
        def reducer_override(self, part: object) -> Any:
            return (
                (Path, (str(part.absolute()),)) if isinstance(part, Path) else super().reducer_override(part)
            )

    Anchoring(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


class _ThreadWarnings(logging.Handler):
    """Collect the warnings of the thread that made this handler."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.thread = threading.get_ident()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.messages.append(record.getMessage())


def _attempt_remotely(function: bytes, case: bytes) -> tuple[Any, list[str]]:
    """Bring a case's warnings back with its result, as nobody watches a worker's log."""
    handler = _ThreadWarnings()
    _logger.addHandler(handler)
    try:
        return _attempt(pickle.loads(function), pickle.loads(case)), handler.messages
    finally:
        _logger.removeHandler(handler)
