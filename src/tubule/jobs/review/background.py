"""Long work in a process of its own, where it never holds up a correction and can be stopped at any time."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tubule.errors import InputError

Send = Callable[[Any], None]
_NICENESS = 5


class Background:
    """Calls a picklable `work(send)` there. What it sends goes to `receive`, in a thread of this process.

    `finish` is called last, with None or the reason for a failure, unless the work was stopped.
    """

    def __init__(
        self, work: Callable[[Send], None], receive: Send, finish: Callable[[str | None], None]
    ) -> None:
        self._stopped = False
        command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
        # In a session of its own, Ctrl-C does not reach it.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self._thread = threading.Thread(target=self._listen, args=(work, receive, finish), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """End the work. Nothing is received after this returns."""
        self._stopped = True
        self._process.kill()
        self._thread.join()

    def _listen(
        self, work: Callable[[Send], None], receive: Send, finish: Callable[[str | None], None]
    ) -> None:
        failure: str | None = "its process ended early. It may have run out of memory."
        with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), self._process as process:
            assert process.stdin and process.stdout
            pickle.dump(work, process.stdin)
            process.stdin.flush()
            while (message := pickle.load(process.stdout))[0] == "sent":
                receive(message[1])
            failure = message[1]
        if not self._stopped:
            finish(failure)


def _serve() -> None:
    channel, sys.stdout = sys.stdout.buffer, sys.stderr
    if hasattr(os, "nice"):
        os.nice(_NICENESS)

    def tell(kind: str, content: Any) -> None:
        try:
            pickle.dump((kind, content), channel)
            channel.flush()
        except BrokenPipeError:  # The server has gone.
            os._exit(1)

    try:
        work = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        work(lambda content: tell("sent", content))
        tell("ended", None)
    except (InputError, OSError, MemoryError) as error:
        tell("ended", str(error) or "it ran out of memory.")


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
