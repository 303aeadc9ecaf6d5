"""Pictures of formulas, runs, fits and sweeps."""

from symgd.plots.animation import Animation, animate
from symgd.plots.kinds import check_request, plot, save

__all__ = ["Animation", "animate", "check_request", "plot", "save"]
