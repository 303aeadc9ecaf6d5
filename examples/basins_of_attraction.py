"""Which of Himmelblau's four minima each start leads to, and which learning rates get there."""

import numpy as np

from symgd import plot, sweep

himmelblau = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2"

starts = sweep(himmelblau, starts=20_000, bounds=(-5, 5), lr=0.01, steps=200)
print(starts)
plot(starts).figure.savefig("basins.png")

rates = sweep(himmelblau, (0, 0), lr=np.geomspace(1e-4, 0.1, 25), max_steps=5000)
print(rates)
plot(rates).figure.savefig("rates.png")
