"""Render sections as one HTML file."""

import base64
import hashlib
import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import combinations
from pathlib import Path
from typing import Any

from tubule.colours import DIFFERENCES, PALETTE
from tubule.io import write_text
from tubule.report.blocks import Explorer, Section, Viewer

_DRAWING = ("runs", "camera", "mesh", "solid", "flat", "marks", "steering", "view")
_SCRIPTS = {
    Viewer: (*_DRAWING, "pane", "lists", "viewer"),
    Explorer: (*_DRAWING, "rows", "captions", "chart", "strips", "tree", "explorer"),
}
_STYLES = {Viewer: ("drawing", "viewer"), Explorer: ("drawing", "explorer")}


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write the sections that have blocks as one page, whole or not at all."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("tubule.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"kind": lambda block: type(block).__name__, "pairs": lambda x: combinations(x, 2)}
    templates.tests["finite"] = math.isfinite
    templates.globals |= {"palette": PALETTE, "differences": DIFFERENCES}
    folder = files("tubule.report") / "scripts"
    scripts = ["tables", *_needed(_SCRIPTS, sections)]
    script = "\n".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in scripts)
    page = templates.get_template("page.html").render(
        title=title,
        sections=[section for section in sections if section.blocks],
        styles=["page", *_needed(_STYLES, sections)],
        script=script,
        # The page's policy lets the browser run this script and no other.
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)


def _needed(files: Mapping[Any, Sequence[str]], sections: Sequence[Section]) -> list[str]:
    """Return the names of the files that the page's kinds of blocks need, each once."""
    blocks = (block for section in sections for block in section.blocks)
    return list(dict.fromkeys(name for block in blocks for name in files.get(type(block), ())))
