"""Learn the atlas `brain-arteries` from the training split of the artery graphs of GNN-ART-LABEL.

python tools/brain_arteries/learn.py GRAPHS

GRAPHS holds `names.json`, and for each cohort a gzipped JSON list of cases with their `split`, `nodes` and `edges`.
`names.json` gives the classes, the landmarks and the columns.
"""

import argparse
from pathlib import Path

import numpy as np
from drawing import random_patient
from graphs import is_complete, read_graphs

import tubule

SHIPPED = Path(__file__).parents[2] / "src" / "tubule" / "refining" / "atlases" / "brain-arteries.npz"


def main() -> None:
    """Draw each complete graph once, and learn from the drawings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=Path)
    parser.add_argument("--output", type=Path, default=SHIPPED)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    graphs = filter(is_complete, read_graphs(given.graphs, "train"))
    tubule.Atlas.learn([random_patient(graph, rng) for graph in graphs], effort=3).save(given.output)


if __name__ == "__main__":
    main()
