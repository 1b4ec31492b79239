"""Keep the cases in progress within one amount of memory."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar


def reserve(size: float) -> AbstractContextManager[None]:
    """Return a context that waits until `size` bytes fit beside the other cases. Do not nest it.

    A case that is larger than the whole budget runs alone. Dask's workers keep their own limits.
    """
    budget = _budget.get()
    return nullcontext() if budget is None else budget.reserve(size)


class Budget:
    """The bytes that some threads share."""

    def __init__(self, total: float) -> None:
        self.total, self.used = int(min(1e18, total)), 0
        self.queue, self.freed = threading.Lock(), threading.Condition()

    def join(self) -> None:
        """Make `reserve` in this thread draw on this budget."""
        _budget.set(self)

    @contextmanager
    def reserve(self, size: float) -> Iterator[None]:
        share = min(int(size), self.total)
        with self.queue, self.freed:  # Waiting in line keeps small cases from starving a large one.
            self.freed.wait_for(lambda: self.used + share <= self.total)
            self.used += share
        try:
            yield
        finally:
            with self.freed:
                self.used -= share
                self.freed.notify_all()


_budget: ContextVar[Budget | None] = ContextVar("budget", default=None)
