import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "tubule"
LAYERS = [
    {"errors", "colours", "wording", "drawing", "sides"},
    {"_kernels", "execution", "checks"},
    {"foreground"},
    {"volume", "tiles"},
    {"geometry", "probabilities", "selection"},
    {"io", "phantoms"},
    {"skeleton", "planning"},
    {"findings"},
    {"metrics", "measuring", "inference", "meshing"},
    {"refining"},
    {"losses", "dataset", "exports", "ablation", "reviewing"},
    {"integrations", "report"},
    {"jobs"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
ALGORITHMS = {"skeleton", "planning", "metrics", "losses", "findings", "refining", "measuring", "inference"}
COPYLEFT = {"kimimaro", "dijkstra3d", "sparsecubes", "medpy", "edt", "cc3d", "fastremap"}
FILES = sorted(path.relative_to(SOURCE) for path in SOURCE.rglob("*.py"))


def imports_of(path):
    for node in ast.walk(ast.parse((SOURCE / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} must import by absolute name"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_run_one_way():
    for path in FILES:
        own = path.parts[0].removesuffix(".py")
        used = {parts[1] for parts in imports_of(path) if parts[0] == "tubule" and len(parts) > 1}
        for other in used - {own}:
            assert LEVEL[other] < LEVEL[own] or own == "__main__", f"{path} imports {other}"
        stores = path.as_posix() == "refining/storage.py"  # An atlas saves and loads itself.
        assert stores or own not in ALGORITHMS or "io" not in used, f"{path} is an algorithm and imports io"


def test_no_integration_imports_another():
    for path in (path for path in FILES if path.parts[0] == "integrations"):
        used = {parts[2] for parts in imports_of(path) if parts[:2] == ["tubule", "integrations"]}
        assert used <= {path.parts[1].removesuffix(".py")}, path


def test_copyleft_peers_stay_out_of_the_product():
    assert not {parts[0] for path in FILES for parts in imports_of(path)} & COPYLEFT


@pytest.mark.parametrize("statement", ["import tubule.cli", "from tubule import *"])
def test_the_core_loads_neither_torch_nor_plotting(statement):
    script = f"{statement}\nimport sys\nprint(sorted({{'torch', 'matplotlib'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_files_share_a_name_only_with_another_side_of_the_same_thing():
    """A command has its job, a kernel its caller, a job its page or its case, and a structure its file."""
    sides = {"atlas", "anatomy", "case", "page", "plan", "probabilities", "sections", "thinning"}
    commands = {path.stem for path in FILES if path.parts[0] == "cli"} & {
        p.stem for p in SOURCE.glob("jobs/*")
    }
    counts = Counter(path.stem for path in FILES if path.stem != "__init__")
    assert {name for name, count in counts.items() if count > 1} <= sides | commands
