"""Render sections as one HTML file."""

import base64
import hashlib
import math
from collections.abc import Sequence
from importlib.resources import files
from itertools import combinations
from pathlib import Path

from tubule.colours import DIFFERENCES, PALETTE
from tubule.io import write_text
from tubule.report.blocks import Section

_SCRIPTS = ("tables", "runs", "camera", "mesh", "solid", "flat", "marks", "pane", "lists", "viewer")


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
    script = "\n".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    page = templates.get_template("page.html").render(
        title=title,
        sections=[section for section in sections if section.blocks],
        script=script,
        # The page's policy lets the browser run this script and no other.
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)
