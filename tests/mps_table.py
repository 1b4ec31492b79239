"""Which operations Apple's GPU has, by the table that torch is built from."""

import re
from functools import cache
from pathlib import Path

import torchgen


def lacking_on_mps(operations):
    """Return the names of those operations that have kernels for other devices only."""
    names = {str(operation).removeprefix("aten.").removesuffix(".default") for operation in operations}
    entries = _entries()
    return {
        name
        for name in names
        if "dispatch:" in entries[name] and not re.search(r"\bMPS\b|Composite", entries[name])
    }


@cache
def _entries():
    table = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native" / "native_functions.yaml"
    entries = {text.partition("(")[0]: text for text in table.read_text(encoding="utf-8").split("\n- func: ")}
    for name, text in entries.items():
        if delegate := re.search(r"structured_delegate: (\S+)", text):
            entries[name] += entries[delegate[1]]
    return entries
