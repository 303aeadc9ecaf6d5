"""A narrow line on a sloping background, in metres and counts, with no start given.

Cosmic rays have hit a few pixels. They pull least squares off, and Huber's loss shrugs them off.
"""

import numpy as np

from symgd import fit, plot

random = np.random.default_rng(0)
wavelength = np.linspace(640e-9, 670e-9, 300)
line = 4e4 * np.exp(-((wavelength - 656.3e-9) ** 2) / (2 * 0.9e-9**2))
counts = random.poisson(line + 1e4 + 1e11 * (wavelength - 640e-9))
counts[[40, 41, 175, 260]] += 30_000

model = "counts = height*exp(-(wavelength - centre)^2/(2 width^2)) + base + tilt*wavelength"
spectrum = {"wavelength": wavelength, "counts": counts}
print(fit(model, spectrum), end="\n\n")

robust = fit(model, spectrum, loss="huber")
print(robust)
plot(robust).figure.savefig("spectrum.png")
