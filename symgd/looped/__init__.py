"""Objectives whose sums, over an index or the rows of a table, run as loops."""

from symgd.looped.elements import element_indices, leaves
from symgd.looped.objective import LONGEST_FLAT, LoopedObjective

__all__ = ["LONGEST_FLAT", "LoopedObjective", "element_indices", "leaves"]
