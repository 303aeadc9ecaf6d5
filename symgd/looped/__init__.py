"""Objectives whose sums, over an index or the rows of a table, run as loops."""

from symgd.looped.elements import element_indices, leaves
from symgd.looped.function import LONGEST_FLAT, LoopedFunction

__all__ = ["LONGEST_FLAT", "LoopedFunction", "element_indices", "leaves"]
