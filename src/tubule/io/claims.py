"""The one rule for which files a command may replace or delete."""

import filecmp
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from tubule.errors import InputError
from tubule.io.atomic import Batch, PathLike, collecting, naming, refuse_folder
from tubule.io.manifest import Call, Manifest, Result, digest
from tubule.io.messages import log
from tubule.io.outputs import refuse_overwrite, with_data_files
from tubule.io.reservations import reserving
from tubule.io.text_output import json_text
from tubule.wording import counted, some_of

SET_ASIDE = "replaced"
"""The folder that `set_aside` moves files to."""


@contextmanager
def claiming(
    outputs: Iterable[PathLike],
    *,
    job: str,
    inputs: Iterable[PathLike | None],
    cohort: Iterable[str] = (),
    overwrite: bool = False,
    folder: PathLike | None = None,
    wait: bool = False,
    check_first: bool = True,
) -> Iterator["Claim"]:
    """Refuse, before any work, outputs that would cost the user a file. Write them within `Claim.writing`.

    An input is never written over. Any other file is replaced only with `overwrite`, unless the same job
    wrote it from the same inputs and nothing has changed it since. So a command can be repeated.

    Parameters
    ----------
    outputs : iterable of path
        Every file that the block may write. No other command can claim them until the block ends.
    job : str
        The command's name, and whatever else must be equal for a call to count as a repeat. It holds no path.
    inputs : iterable of path or None
        Every file that is read, of any kind. See `refuse_overwrite` for what a path stands for.
    cohort : iterable of str
        The cases' names, if one result sums them all up. A repeat may add cases, but must not lose any.
    overwrite : bool
        Replace any file but an input.
    folder : path, optional
        Where the manifest lies. By default in the topmost folder that has outputs.
    wait : bool
        Wait for a command that has claimed some of the outputs, instead of refusing.
    check_first : bool
        If False, the job calls `Claim.check` for each case, so that a file in the way of one spares the rest.

    Examples
    --------
    >>> import tempfile
    >>> from tubule.io import write_text
    >>> with tempfile.TemporaryDirectory() as out:
    ...     table = Path(out, "table.csv")
    ...     with claiming([table], job="count", inputs=[]) as claim:
    ...         with claim.writing():
    ...             write_text(table, "1,2,3")
    ...         claim.owns(table)
    True
    """
    files = list(with_data_files(outputs))
    sources = [Path(path) for path in inputs if path]
    manifest = Manifest(_topmost_folder(files) if folder is None else Path(folder))
    call = Call.of(job, sources, cohort, manifest.folder)
    keys = _by_key(manifest, files)
    refuse_overwrite(files, sources)
    if not files:  # A command without outputs leaves no trace.
        yield Claim(manifest, call, "", overwrite)
        return
    with reserving(manifest, keys, wait=wait) as tag:
        claim = Claim(manifest, call, tag, overwrite)
        if check_first:
            claim.check(files)
        yield claim


@dataclass(frozen=True)
class Claim:
    """The right to write some outputs, as `claiming` gives it. Threads and Dask workers may share it.

    With `set_aside`, a file that the manifest does not list at all is moved into `replaced/`, and not refused.
    """

    manifest: Manifest
    call: Call
    tag: str
    overwrite: bool
    set_aside: bool = False

    @contextmanager
    def writing(
        self, *, origin: Mapping[str, Any] | None = None, sweep: bool = False, adding_to: Path | None = None
    ) -> Iterator[None]:
        """Make one result of what this thread writes in the block: at its end, all files appear or none.

        Parameters
        ----------
        origin : mapping, optional
            What the files came from, for a job that skips finished cases. `result` gives it back.
        sweep : bool
            Also delete the rest of each result that is replaced, but for files that have been changed.
        adding_to : Path, optional
            A file whose result these files join. That result is of use without them, and stays if they fail.
        """
        batch = Batch(self.tag)
        with collecting(batch):
            yield
            if not batch.temporaries:
                return
            keys = {path: self.manifest.key(path) for path in batch.temporaries}
            hashes = {keys[path]: _digest(temporary) for path, temporary in batch.temporaries.items()}
            with self.manifest.locked():
                self._refuse_others_files(keys)  # Someone may have saved one since the start.
                stale = self._unchanged(self._rest_of_results(keys.values())) if sweep else {}
                if self.set_aside:
                    self._set_unlisted_aside(batch, keys)
                result = Result(self.call, hashes, json.loads(json_text(origin)))
                if adding_to and (begun := self._own_result(self.manifest.key(adding_to))):
                    result = Result(self.call, begun.files | hashes, begun.origin)
                self.manifest.announce(result)
                batch.swap_in(stale.values())
                self.manifest.settle(result.files, stale)
                self._remove_empty_folders(stale)

    def check(self, paths: Iterable[Path]) -> None:
        """Raise `InputError` if any of these files is there and may not be replaced."""
        keys = {path: self.manifest.key(path) for path in with_data_files(paths) if path.exists()}
        for path in keys:
            refuse_folder(path)
        with self.manifest.locked():
            self._refuse_others_files(keys)

    def owns(self, path: Path) -> bool:
        """Tell whether a file is there, as this job wrote it from these inputs."""
        return self.result(path) is not None

    def lists(self, path: Path) -> bool:
        """Tell whether any job has written a file of this name, whatever has become of it."""
        with self.manifest.locked():
            return bool(self.manifest.results(self.manifest.key(path)))

    def result(self, path: Path) -> Result | None:
        """Return the result that a file is part of, if this claim `owns` it."""
        with self.manifest.locked():
            return self._own_result(self.manifest.key(path))

    def is_whole(self, result: Result, paths: Iterable[Path]) -> bool:
        """Tell whether all these files are part of `result`, and are as they were written."""
        keys = map(self.manifest.key, with_data_files(paths))
        return all(key in result.files and result.files[key] == self._digest_of(key) for key in keys)

    def adopt(self, paths: Iterable[Path], *, origin: Mapping[str, Any] | None = None) -> None:
        """List files as one result of this job, as they are. The caller must have proof that they are."""
        hashes = {self.manifest.key(path): _digest(path) for path in with_data_files(paths)}
        with self.manifest.locked():
            self.manifest.announce(Result(self.call, hashes, json.loads(json_text(origin))))
            self.manifest.settle(hashes)

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those of these files that this claim `owns`, and the folders that they leave empty."""
        with self.manifest.locked():
            keys = map(self.manifest.key, with_data_files(paths))
            stale = {key: self.manifest.folder / key for key in keys if self._own_result(key)}
            Batch(self.tag).swap_in(stale.values())
            self.manifest.settle((), stale)
            self._remove_empty_folders(stale)

    def _digest_of(self, key: str) -> str | None:
        return digest(self.manifest.folder / key)

    def _own_result(self, key: str) -> Result | None:
        own = [result for result in self.manifest.results(key) if self.call.repeats(result.call)]
        found = self._digest_of(key) if own else None
        return next((result for result in own if result.files[key] == found), None)

    def _refuse_others_files(self, keys: Mapping[Path, str]) -> None:
        if self.overwrite:
            return
        others = [path for path, key in keys.items() if path.exists() and not self._own_result(key)]
        if self.set_aside:
            others = [path for path in others if self.manifest.results(keys[path])]
        if others:
            more = f", with {counted(len(others) - 1, 'other output')}" if others[1:] else ""
            raise InputError(
                f"{others[0]} exists already{more}{self._whose(keys[others[0]])}. "
                "Move it away, choose another output, or give --overwrite."
            )

    def _whose(self, key: str) -> str:
        results = self.manifest.results(key)
        if any(self.call.repeats(result.call) for result in results):
            return ", and was changed after Tubule wrote it"
        return ", and came from another command or other inputs" if results else ""

    def _rest_of_results(self, written: Iterable[str]) -> set[str]:
        """Return the other files of the results that these were part of, unless a later one has them."""
        written = set(written)
        replaced = {result for key in written for result in self.manifest.results(key)}
        rest = {key for result in replaced for key in result.files} - written
        # A manifest may come from anyone, and must not reach out of its folder.
        inside = (key for key in rest if not Path(key).anchor and os.pardir not in Path(key).parts)
        return {key for key in inside if replaced.intersection(self.manifest.results(key))}

    def _unchanged(self, keys: set[str]) -> dict[str, Path]:
        """Return the files that are as they were written, and warn that the others stay."""
        unchanged = {}
        for key in sorted(keys):
            path = self.manifest.folder / key
            if self._digest_of(key) in [result.files[key] for result in self.manifest.results(key)]:
                unchanged[key] = path
            elif path.exists():
                log.warning(f"{path} belongs to an earlier result. It stays, since it was changed.")
        return unchanged

    def _set_unlisted_aside(self, batch: Batch, keys: Mapping[Path, str]) -> None:
        moved = []
        for path, key in keys.items():
            is_unlisted = path.exists() and not self.manifest.results(key)
            if is_unlisted and not filecmp.cmp(path, batch.temporaries[path], shallow=False):
                place = _unused_name(self.manifest.folder / SET_ASIDE / key)
                with naming(place):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    path.replace(place)
                moved.append(key)
        if moved:
            log.warning(
                f"Moved {some_of(moved)} into {self.manifest.folder / SET_ASIDE}, "
                "since there is no record of whether you changed them."
            )

    def _remove_empty_folders(self, removed: Iterable[str]) -> None:
        for key in removed:
            with suppress(OSError):
                for parent in Path(key).parents[:-1]:
                    (self.manifest.folder / parent).rmdir()


def _topmost_folder(files: list[Path]) -> Path:
    folders = {Path(os.path.realpath(parent)) for parent in {path.parent for path in files}}
    return min(folders, key=lambda folder: (len(folder.parts), folder), default=Path())


def _by_key(manifest: Manifest, files: list[Path]) -> dict[str, Path]:
    keys, places = {}, set()
    for path in files:
        key = manifest.key(path)
        if os.path.normcase(key) in places:
            raise InputError(f"two outputs would both be written to {path}. Give each a name of its own.")
        places.add(os.path.normcase(key))
        keys[key] = path
    return keys


def _digest(path: Path) -> str:
    if (found := digest(path)) is None:
        raise InputError(f"{path} cannot be read back.")
    return found


def _unused_name(path: Path) -> Path:
    numbered = (path.with_name(f"{number} {path.name}") for number in count(2))
    return next(place for place in numbered if not place.exists()) if path.exists() else path
