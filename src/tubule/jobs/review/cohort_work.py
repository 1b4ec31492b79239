"""The two jobs that run in the background: looking through all cases, and learning an atlas."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tubule import io
from tubule.errors import InputError
from tubule.execution.threads import one_blas_thread
from tubule.jobs.review.background import Send
from tubule.jobs.review.case_log import Rating
from tubule.jobs.review.preparing import Preparer, outline_digest
from tubule.refining import Atlas


class Surveyed(NamedTuple):
    """What reading a case showed. `classes` are those that no earlier case had."""

    case: str
    problem: str | None = None
    outline: str | None = None
    rating: Rating | None = None
    classes: Mapping[int, str] = {}


class Stage(NamedTuple):
    """How far learning has come."""

    title: str
    done: int
    total: int


@one_blas_thread
def survey(preparer: Preparer, maps: Mapping[str, Path], rated: set[str], send: Send) -> None:
    """Read each case, and find how sure its names are unless it is among those `rated`."""
    logging.getLogger("tubule").setLevel(logging.ERROR)  # A file's warnings come when its case is opened.
    for name, path in maps.items():
        known = preparer.table.names
        try:
            volume = preparer.read(path)
            start = None if name in rated else preparer.prepare(path, volume)
        except (InputError, MemoryError) as error:
            send(Surveyed(name, str(error) or f"{path}: there is not enough memory for it."))
            continue
        table = preparer.table
        rating = Rating.of(start.expected_dice, start.note) if start else None
        new = {value: table.names[value] for value in table.names.keys() - known.keys() - table.made}
        send(Surveyed(name, None, outline_digest(volume.foreground), rating, new))


def learn(files: list[Path], reading: io.Reading, ignore: int | None, send: Send) -> None:
    """Send each `Stage` of learning from label files, and then the atlas."""

    @contextmanager
    def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
        stages = (Stage(title, done, total) for done in range(total + 1))
        send(next(stages))
        yield lambda: send(next(stages, Stage(title, total, total)))

    volumes = []
    with progress("Reading", len(files)) as advance:
        for volume in map(reading.labels, files):
            volumes.append(replace(volume, foreground=volume.foreground.without(ignore)))
            advance()
    send(Atlas.learn([volume for volume in volumes if volume.foreground.count], progress=progress))
