"""`tubule review`: serve a page on this machine for checking and correcting label maps."""

import os
import secrets
import socket
import threading
import webbrowser
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tubule import io
from tubule.errors import InputError
from tubule.execution.threads import one_blas_thread
from tubule.io.atomic import PathLike
from tubule.io.names import Declared, declaration_near, read_declared

if TYPE_CHECKING:
    from tubule.jobs.review.session import Session


@dataclass(frozen=True)
class Reviewed:
    """How a review ended.

    Attributes
    ----------
    cases : dict
        Each case's status: "unseen", "corrected" or "confirmed".
    errors : dict
        The message of each case that could not be opened.
    """

    cases: dict[str, str]
    errors: dict[str, str]

    @property
    def counts(self) -> Counter[str]:
        """The number of cases with each status."""
        return Counter(self.cases.values())


@one_blas_thread
def review(
    source: PathLike,
    out: PathLike,
    *,
    images: PathLike | None = None,
    atlas: PathLike | None = None,
    bare: bool | None = None,
    reading: io.Reading | None = None,
    port: int = 0,
    browser: bool = True,
    announce: Callable[[str], None] = print,
) -> Reviewed:
    """Do what `tubule review` does, until Ctrl-C.

    Parameters
    ----------
    source : path
        A label map or bare mask, or a folder of them.
    out : path
        The folder for the confirmed label maps and the logs. An earlier review there is continued.
    images : path, optional
        The scan, or a folder of scans that are named like the cases.
    atlas : path, optional
        An atlas's file, or the name of one that comes with Tubule.
    bare : bool, optional
        See `tubule.refine`.
    reading : Reading, optional
        Class names and how to read the label maps.
    port : int
        By default any that is free.
    browser : bool
        Open the page.
    announce : callable
        Is given the page's address, once the server listens.

    Returns
    -------
    Reviewed
    """
    import uvicorn

    from tubule.jobs.review.gate import Gate
    from tubule.jobs.review.server import application

    with (
        _listening(port) as listener,
        opened(source, out, images=images, atlas=atlas, bare=bare, reading=reading) as session,
    ):
        key = secrets.token_urlsafe(24)
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        gate = Gate(application(session, key), key)
        # The access log would hold the key.
        config = uvicorn.Config(
            gate, log_config=None, access_log=False, proxy_headers=False, lifespan="off", ws="none"
        )
        with suppress(KeyboardInterrupt):
            announce(f"{origin}/{key}/")
            if browser:
                threading.Thread(
                    target=webbrowser.open, args=[f"{origin}/{gate.ticket}"], daemon=True
                ).start()
            session.queue.start_survey()
            uvicorn.Server(config).run([listener])
        return Reviewed(
            {name: session.queue.status(name) for name in session.names}, dict(session.queue.problems)
        )


@contextmanager
def opened(
    source: PathLike,
    out: PathLike,
    *,
    images: PathLike | None = None,
    atlas: PathLike | None = None,
    bare: bool | None = None,
    reading: io.Reading | None = None,
) -> Iterator["Session"]:
    """Hold the output folder, and yield the session that `review` serves."""
    from tubule.jobs.review.case_queue import CaseQueue
    from tubule.jobs.review.preparing import Preparer
    from tubule.jobs.review.session import Session
    from tubule.jobs.review.store import holding
    from tubule.refining.storage import atlas_path

    source, out = Path(source), Path(out)
    _refuse_input_folder(out, [source, *([Path(images)] if images else [])])
    maps = {case: path for case, path in io.label_maps(source).items() if path.resolve() != out.resolve()}
    reading = (reading or io.Reading()).for_cohort(source, maps)
    scans = _scans(Path(images), maps) if images else None
    declaration = declaration_near(source)
    atlas_file = atlas_path(atlas) if atlas else None
    with holding(out, maps, [source, *maps.values(), reading.names_file, atlas_file]) as store:
        store.declared = read_declared(declaration) if declaration else Declared()
        store.images = Path(images) if images and Path(images).is_dir() else None
        ignored = {store.declared.ignore: "ignore"} if store.declared.ignore else {}
        store.given = set(store.table.adopt(reading.class_names | ignored, declared=True).values())
        if store.images and store.confirmed_files():
            store.declare()
        preparer = Preparer(reading, store.table, None, bare, list(maps.values()))
        with closing(CaseQueue(maps, store, preparer, atlas_file)) as queue:
            yield Session(queue, scans)


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"port {port} cannot be used: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each small reply waits 40 ms.
    return listener


def _refuse_input_folder(out: Path, inputs: list[Path]) -> None:
    for path in inputs:
        folder = (path if path.is_dir() else path.parent).resolve()
        # Other commands would take a folder of inputs just inside the output for a case.
        if out.exists() and (out.samefile(folder) or out.samefile(folder.parent)):
            raise InputError(f"{out} holds the inputs, which are never changed. Choose another output.")


def _scans(images: Path, maps: Mapping[str, Path]) -> dict[str, tuple[Path, ...]]:
    """Pair each case with the scan of its name. A lone scan belongs to a lone case, whatever its name."""
    if not images.exists():
        raise InputError(f"{images} does not exist.")
    found = io.list_images(images)
    if len(maps) == 1 and list(found.values()) == [(images,)]:
        return dict.fromkeys(maps, (images,))
    channels = {paths[0]: paths for paths in found.values()}
    paired = io.pair_cases(maps, {name: paths[0] for name, paths in found.items()})
    if not paired:
        raise InputError(f"no scan in {images} is named like a case, such as {next(iter(maps))}.")
    return {name: channels[first] for name, first in paired.items()}
