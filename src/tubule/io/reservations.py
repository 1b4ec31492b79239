"""Keep two running commands from writing the same files."""

import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tubule.errors import InputError
from tubule.io.atomic import discard_leftovers, naming
from tubule.io.manifest import Manifest

_TAG = re.compile("[0-9a-f]{12}")
_WAIT_SECONDS = 0.1


@contextmanager
def reserving(manifest: Manifest, outputs: Mapping[str, Path], *, wait: bool) -> Iterator[str]:
    """Reserve files, given by their keys, and yield the tag that their temporaries must bear.

    A reservation is a list of files, and a lock that the system releases when the process ends in any way.
    """
    tag = uuid.uuid4().hex[:12]
    made = [folder for folder in (manifest.folder, *manifest.folder.parents) if not folder.exists()]
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, [manifest.hidden, *made])
        alive = FileLock(manifest.hidden / f"{tag}.lock", thread_local=False)
        stack.callback(_end, manifest, tag, alive)
        while taken := _try_to_reserve(manifest, outputs, tag, alive):
            if not wait:
                raise InputError(
                    f"{taken} is being written by another command. Wait for that, or choose another output."
                )
            time.sleep(_WAIT_SECONDS)
        yield tag


def _try_to_reserve(
    manifest: Manifest, outputs: Mapping[str, Path], tag: str, alive: FileLock
) -> Path | None:
    """Return None on success, and otherwise an output that a running command has reserved."""
    with manifest.locked():
        for other in [path.stem for path in manifest.hidden.glob("*.json") if _TAG.fullmatch(path.stem)]:
            keys = _reserved(manifest, other)
            if not _is_running(manifest, other):
                _clear(manifest, other, keys)
            elif shared := sorted(keys & outputs.keys()):
                return outputs[shared[0]]
        with naming(manifest.folder):
            (manifest.hidden / f"{tag}.json").write_text(json.dumps(list(outputs)))
            alive.acquire()
    return None


def _reserved(manifest: Manifest, tag: str) -> set[str]:
    try:
        return set(map(str, json.loads((manifest.hidden / f"{tag}.json").read_bytes())))
    except (OSError, TypeError, ValueError):
        return set()


def _is_running(manifest: Manifest, tag: str) -> bool:
    try:
        with FileLock(manifest.hidden / f"{tag}.lock", blocking=False):
            return False
    except Timeout:
        return True


def _clear(manifest: Manifest, tag: str, keys: set[str]) -> None:
    """Delete a reservation, and what a killed command or worker left half written."""
    for folder in {key.rpartition("/")[0] for key in keys}:
        discard_leftovers(manifest.folder / folder, tag)
    for ending in (".lock", ".json"):
        (manifest.hidden / (tag + ending)).unlink(missing_ok=True)


def _end(manifest: Manifest, tag: str, alive: FileLock) -> None:
    try:
        with suppress(OSError), manifest.locked():  # What stays is cleared by the next command.
            alive.release()
            _clear(manifest, tag, _reserved(manifest, tag))
            manifest.tidy()
    finally:
        alive.release()


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
