"""The rule for what may be written over, as it applies to the folder of a run or an ablation."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tubule import io
from tubule.errors import InputError
from tubule.integrations.nnunet.records import RUN_RECORD


def refuse_foreign(out: Path, allowed: Collection[str] = ()) -> None:
    """Raise an error if `out` holds visible files but the `allowed` ones."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for -o.")
    if others := sorted({path.name for path in out.glob("[!.]*")} - set(allowed)):
        raise InputError(
            f"{out} holds other files, such as {others[0]}, and is left as it is. Choose another -o."
        )


@contextmanager
def claiming_results(
    out: Path, outputs: Iterable[Path], *, job: str, overwrite: bool = False, check_first: bool = True
) -> Iterator[io.Claim]:
    """Claim files in a run's folder, as `io.claiming` does, after any other process that is writing them.

    The folder belongs to one data set, which lies outside it, so no inputs are named. A folder that is older
    than its manifest must be able to go on, so there unknown files are set aside and not refused.
    """
    outputs = list(outputs)
    with io.claiming(
        outputs, job=job, inputs=(), overwrite=overwrite, folder=out, wait=True, check_first=False
    ) as plain:
        claim = replace(plain, set_aside=not plain.lists(out / RUN_RECORD))
        if check_first:
            claim.check(outputs)
        yield claim
