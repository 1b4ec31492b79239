"""Name and repair vessels from the whole tree, by an atlas learned from labelled cases. No torch is needed."""

from tubule.refining.applying import assess, refine
from tubule.refining.atlas import Atlas
from tubule.refining.changes import UNNAMED, Place, Refined
from tubule.refining.islands import remove_islands

__all__ = ["UNNAMED", "Atlas", "Place", "Refined", "assess", "refine", "remove_islands"]
