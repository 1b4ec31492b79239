"""The branch table, the radius profile and tables of measurements, as CSV."""

from collections.abc import Iterator, Mapping

import numpy as np

from tubule.exports.numbers import Numbers
from tubule.io import write_csv
from tubule.io.atomic import PathLike
from tubule.skeleton import Route, Skeleton

_ROWS_AT_ONCE = 10_000


def write_branches(path: PathLike, skeleton: Skeleton) -> None:
    """Write one row for each branch, numbered from 1, with the RAS positions of its two ends."""
    header = [
        "branch",
        "parent",
        "generation",
        "class",
        "name",
        "length_mm",
        "mean_radius_mm",
        "least_radius_mm",
    ]
    header += ["tortuosity", *(f"{end}_{axis}_mm" for end in ("start", "end") for axis in "ras")]
    header += ["vessel", "root_is_guessed"]
    points = skeleton.centreline
    vessels = Numbers.of_branches(skeleton).vessel.tolist()
    rows = (
        [
            number,
            None if branch.parent is None else branch.parent + 1,
            branch.generation,
            branch.label,
            skeleton.names.get(branch.label, ""),
            *_rounded([branch.length, branch.mean_radius, branch.least_radius, branch.tortuosity]),
            *_rounded(points[branch.rows[[0, -1]]].ravel().tolist()),
            vessels[number - 1],
            int(branch.root_is_guessed),
        ]
        for number, branch in enumerate(skeleton.branches(), 1)
    )
    write_csv(path, header, rows)


def write_route(path: PathLike, route: Route, along: Skeleton) -> None:
    """Write one row for each step of a path: how far along it is, its radius, RAS position, class and numbers.

    `along` is the path's own skeleton.
    """
    steps = np.argsort(np.argsort(route.rows))
    places = np.column_stack(Numbers.of_branches(along).of_rows(along))[steps].tolist()
    numbers = np.column_stack([route.distances, route.radii, route.points]).tolist()
    rows = (
        [*_rounded(row), label, along.names.get(label, ""), *place]
        for row, label, place in zip(numbers, route.labels.astype(np.int64).tolist(), places, strict=True)
    )
    write_csv(
        path, ["distance_mm", "radius_mm", "r_mm", "a_mm", "s_mm", "class", "name", "branch", "vessel"], rows
    )


def write_columns(path: PathLike, table: Mapping[str, np.ndarray]) -> None:
    """Write arrays of one length under their titles, with six digits. What is undefined stays empty."""

    def rows() -> Iterator[tuple[object, ...]]:
        for start in range(0, max(map(len, table.values())), _ROWS_AT_ONCE):
            yield from zip(
                *(_cells(column[start : start + _ROWS_AT_ONCE]) for column in table.values()), strict=True
            )

    write_csv(path, list(table), rows())


def _cells(column: np.ndarray) -> list[object]:
    if column.dtype.kind != "f":
        return column.tolist()
    size = np.nan_to_num(np.abs(column), nan=1, posinf=1).clip(1e-9)
    scale = 10 ** (5 - np.floor(np.log10(size))).clip(0)
    return np.where(np.isnan(column), np.array(None), np.round(column * scale) / scale + 0.0).tolist()


def _rounded(values: list[float]) -> list[float]:
    return [round(value, 7) for value in values]  # Microscopy sizes are thousandths of a mm.
