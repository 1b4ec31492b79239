"""Write skeletons for other programs. Positions are in world space and sizes in mm."""

from pathlib import Path
from typing import Literal

from tubule.errors import InputError, check_choice
from tubule.exports.csv_tables import write_branches, write_columns, write_route
from tubule.exports.graph_files import write_graphml, write_swc, write_vtp
from tubule.exports.picture import write_picture
from tubule.io import ending_of, writable_ending, write_labels
from tubule.io.atomic import PathLike
from tubule.skeleton import Skeleton
from tubule.volume import Volume

__all__ = ["FORMATS", "format_of", "write_columns", "write_route", "write_skeleton"]

FORMATS = ("mask", "swc", "vtp", "graphml", "csv", "png")


def format_of(path: PathLike, kind: str | None = None) -> str:
    """Return the format that a file's ending asks for, or `kind` if the ending allows it."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    allowed = [suffix] if suffix in FORMATS and suffix != "mask" else []
    if ending_of(path):
        allowed.append("mask")
    if suffix not in FORMATS[1:]:
        try:
            writable_ending(path)
        except InputError as error:
            raise InputError(
                f"{error} for a mask, or .{' .'.join(FORMATS[1:])} for a graph or a picture."
            ) from None
    if kind is not None and kind not in allowed:
        raise InputError(f"{path} has the ending of a {allowed[0]}, but the format is {kind}.")
    return kind or allowed[0]


def write_skeleton(
    path: PathLike,
    skeleton: Skeleton,
    *,
    kind: str | None = None,
    volume: Volume | None = None,
    space: Literal["RAS", "LPS"] = "RAS",
) -> None:
    """Write a skeleton, whole or not at all, in the format that the file's ending names.

    Parameters
    ----------
    path : path
        `.swc`, `.vtp`, `.graphml`, `.csv` (the branch table), `.png` (a picture), or a label format (a mask).
    skeleton : Skeleton
    kind : str, optional
        `"mask"` writes a `.png` as labels and not as a picture.
    volume : Volume, optional
        The labels to draw behind the skeleton in a picture.
    space : {"RAS", "LPS"}
        The coordinates of a `.vtp`, which records them. The other formats are always RAS.
    """
    check_choice("space", space, ("RAS", "LPS"))
    match format_of(path, kind):
        case "mask":
            write_labels(path, skeleton.to_foreground(), skeleton.grid, names=skeleton.names)
        case "swc":
            write_swc(path, skeleton)
        case "vtp":
            write_vtp(path, skeleton, space)
        case "graphml":
            write_graphml(path, skeleton)
        case "csv":
            write_branches(path, skeleton)
        case "png":
            write_picture(path, skeleton, volume)
