"""Use an installed Tubule that has no extras, from an empty folder. `dev.py wheel` runs this script."""

import json
import subprocess
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

import tubule
from tubule.io import write_image
from tubule.phantoms import Phantom, ring
from tubule.volume import Grid, Image

PROGRAM = Path(sysconfig.get_path("scripts")) / "tubule"


def command(*arguments, status=0):
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def review_page():
    line = [PROGRAM, "review", "data/labels", "-o", "checked", "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            return build_opener(ProxyHandler({})).open(server.stdout.readline().strip()).read()
        finally:
            server.terminate()


def main():
    assert find_spec("torch") is None
    source, installed = Path(__file__).parents[1] / "src" / "tubule", Path(tubule.__file__).parent
    assert installed != source
    for path in source.rglob("*.*"):
        assert "__pycache__" in path.parts or (installed / path.relative_to(source)).exists(), path

    for seed in range(4):
        labels = Phantom.around(ring(seed), (1, 1, 1)).labels
        grid = Grid.from_spacing(labels.shape, (1, 1, 1))
        tubule.write_labels(f"data/labels/{seed}.nii.gz", labels, grid)
        write_image(f"data/images/{seed}.nii.gz", Image(labels[None] * np.float32(10) + 1, grid))

    command("check", "data")
    assert len(json.loads(command("plan", "data/labels", "--json").stdout)["fractal_dimension"]) == 3
    skeletons = json.loads(command("skeleton", "data/labels", "-o", "skeletons", "--json").stdout)
    assert [case["loops"] for case in skeletons["cases"].values()] == [1] * 4
    scores = json.loads(command("evaluate", "data/labels", "data/labels", "-o", "scores", "--json").stdout)
    assert scores["summary"]["dice"] == 1
    assert "L-ICA" in tubule.Atlas.load("brain-arteries").names.values()
    assert b"<html" in review_page()
    command("export", "data/labels/0.nii.gz", "-o", "ring.stl")
    assert "pip install" in command("run", "data", "-o", "out", status=1).stderr
    print("The installed core works without torch.")


if __name__ == "__main__":
    main()
