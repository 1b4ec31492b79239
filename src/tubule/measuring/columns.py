"""The tables of a label map or of a cohort, as users get them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

Columns = dict[str, np.ndarray]
"""A table, as arrays of one length by their titles. `pandas.DataFrame` takes it as it is."""


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """Tables of a label map, or of a cohort. What is undefined is NaN, and positions are RAS.

    Attributes
    ----------
    vessels : Columns
        A row for each whole vessel, numbered from 1.
    lesions : Columns
        A row for each stenosis, aneurysm and occlusion: first those without a `caveat`, and the worst first.
    junctions : Columns
        A row for each fork.
    dissections : Columns
        A row for each level at which a true and a false lumen lie side by side.
    classes : Columns
        A row for each class.
    generations : Columns
        A row for each generation of each class.
    branches : Columns
        A row for each branch, numbered from 1. A root's `parent` is 0.
    profiles : Columns
        A row for each cross-section.
    """

    vessels: Columns
    lesions: Columns
    junctions: Columns
    dissections: Columns
    classes: Columns
    generations: Columns
    branches: Columns
    profiles: Columns

    def __repr__(self) -> str:
        sizes = (len(table["class"]) for table in (self.classes, self.vessels, self.lesions, self.profiles))
        return "<Measurements of {} classes, {} vessels, {} lesions and {} sections>".format(*sizes)

    def profile(self, vessel: int, case: str | None = None) -> Columns:
        """Return the rows of `profiles` along one vessel, from start to end. A cohort also needs the case."""
        table = self.profiles
        is_on = (table["vessel"] == vessel) & np.isfinite(table["vessel_distance"])
        rows = np.flatnonzero(is_on & (table["case"] == case) if "case" in table else is_on)
        rows = rows[np.argsort(table["vessel_distance"][rows], kind="stable")]
        return {title: column[rows] for title, column in table.items()}

    @classmethod
    def of_cohort(cls, cases: Mapping[str, "Measurements"]) -> "Measurements":
        """Join the tables of some cases, with a first column `case`."""
        return cls(
            *(_joined({name: vars(case)[key] for name, case in cases.items()}) for key in cls.__annotations__)
        )


def _joined(tables: Mapping[str, Columns]) -> Columns:
    sizes = [len(table["class"]) for table in tables.values()]
    joined = {"case": np.array(list(tables), object).repeat(sizes)}
    for title in max(tables.values(), key=len):  # Only a 2D case has a width.
        parts = zip(tables.values(), sizes, strict=True)
        joined[title] = np.concatenate(
            [table[title] if title in table else np.full(n, np.nan) for table, n in parts]
        )
    return joined
