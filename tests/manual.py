"""The pages of the manual, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def blocks(page, *languages):
    text = PAGES[page].read_text(encoding="utf-8")
    return re.findall(rf"```(?:{'|'.join(languages)})\n(.*?)```", text, re.DOTALL)


def run_python(page):
    """Run a page's Python in order, in the current folder, and return the names that it leaves."""
    names = {"__name__": "__main__"}
    exec("".join(blocks(page, "python")), names)
    return names


def commands(text):
    """Return the arguments of each line that calls `tubule`."""
    return [shlex.split(line, comments=True)[1:] for line in re.findall(r"^\s*tubule .*", text, re.MULTILINE)]
