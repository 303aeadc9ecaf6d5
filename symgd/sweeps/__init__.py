"""Many starts and a grid of settings at once."""

from symgd.sweeps.outcomes import Sweep as Sweep
from symgd.sweeps.running import sweep as sweep
