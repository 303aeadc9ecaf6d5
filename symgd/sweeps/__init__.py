"""Many starts and a grid of settings at once."""

from symgd.sweeps.jobs import sweep as sweep
from symgd.sweeps.outcomes import Sweep as Sweep
