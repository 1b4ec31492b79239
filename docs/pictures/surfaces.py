"""Draw the picture of the page on exporting: one label map's surface, and another's with caps.

The manual's shows an airway of ATM'22 and TotalSegmentator's aorta; its caption gives the credits.
"""

from pathlib import Path

import click
import numpy as np
from make import BLUE, HERE, RED, SKY, panels, save
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb

import tubule
from tubule.geometry.meshes import Mesh
from tubule.meshing import surface_of
from tubule.meshing.caps import with_caps

LIGHT = np.array([-0.35, -0.85, 0.4])
ARROW_MM = 16


def draw(axes: Axes, mesh: Mesh, degrees: float) -> np.ndarray:
    """Paint the triangles from back to front, as seen from the front after a turn. Return that turn."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    corners = (mesh.points @ turn)[mesh.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = 0.35 + 0.65 * (normals @ LIGHT / np.linalg.norm(normals, axis=1)).clip(0, 1)
    colours = np.outer(light, to_rgb(SKY))
    if mesh.patches is not None:
        colours[mesh.patches > 1] = to_rgb(RED)
    order = np.argsort(-corners[:, :, 1].mean(axis=1))
    order = order[normals[order, 1] < 0]
    axes.add_collection(PolyCollection(corners[order][:, :, ::2], color=colours[order], linewidth=0.3))
    axes.autoscale()
    axes.set_aspect("equal")
    return turn


@click.command()
@click.argument("plain", type=click.Path(exists=True))
@click.argument("capped", type=click.Path(exists=True))
@click.option("-o", "out", type=click.Path(path_type=Path), default=HERE / "surfaces.png")
def main(plain: str, capped: str, out: Path) -> None:
    figure, (left, right) = panels(1, 2, (7, 4.4))
    draw(left, surface_of(tubule.read_labels(plain)), 0)
    volume = tubule.read_labels(capped)
    mesh, table, _ = with_caps(surface_of(volume), volume)
    turn = draw(right, mesh, -25)
    centres, normals = (
        np.array([table[start + axis] for axis in "xyz"]).T @ turn for start in ("", "normal_")
    )
    for name, centre, normal in zip(table["id"], centres[:, ::2], normals[:, ::2], strict=True):
        style = {"arrowstyle": "<-", "color": RED, "shrinkA": 0, "shrinkB": 0}
        tip = centre + ARROW_MM * normal / np.linalg.norm(normal)
        right.annotate(name, centre, tip, arrowprops=style, color=BLUE, ha="center", va="center", fontsize=9)
    right.margins(0.08)
    left.set_title("-o airway.stl", family="monospace", fontsize=10)
    right.set_title("-o aorta.vtp --caps", family="monospace", fontsize=10)
    save(figure, out)


if __name__ == "__main__":
    main()
