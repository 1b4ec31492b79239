"""Errors that a user can act on. The command prints them without a traceback."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

_EXTRA_OF_MODULE = {
    "torch": "train",
    "nnunetv2": "train",
    "monai": "monai",
    "torchio": "torchio",
    "distributed": "dask",
    "highdicom": "dicom",
    "vtkmodules": "vtk",
}


class InputError(ValueError):
    """An array, file or setting that cannot be used. The message gives the cause and the remedy."""


class MissingExtraError(ImportError):
    """An optional package is not installed. The message gives the install line."""


@contextmanager
def concerning(source: object) -> Iterator[None]:
    """Put a file's name before the message of an `InputError` from code that does not know it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def require(module: str) -> None:
    """Raise `MissingExtraError` unless the optional `module` is installed, without importing it."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"This needs {module}, which is not installed. "
            f'In the environment that has Tubule, run: pip install "tubule[{_EXTRA_OF_MODULE[module]}]"'
        )


def check_format(stored: Any, newest: int, source: object) -> dict[str, Any]:
    """Return a stored record, unless it is not Tubule's or its `format_version` is beyond `newest`."""
    if not isinstance(stored, dict) or not isinstance(found := stored.get("format_version"), int):
        raise InputError(f"{source} was not written by Tubule.")
    if found > newest:
        raise InputError(
            f"{source} is from a newer release: it has format {found}, and this one reads up to {newest}. "
            "Upgrade Tubule."
        )
    return stored


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Raise `InputError`, listing the allowed values, unless `value` is one of them."""
    if value not in allowed:
        raise InputError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, allowed))}.")
