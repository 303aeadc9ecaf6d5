"""Gradient descent on a parabola, and on a quartic whose flat bottom slows it to a crawl."""

import matplotlib.pyplot as plt
import sympy

from symgd import minimize, plot

x = sympy.Symbol("x")
parabola = minimize((x + 5) ** 2, 3, "gd", lr=0.05, steps=100)
quartic = minimize("(x-3)^4", 5, "gd", lr=0.01, steps=100)
print(parabola, quartic, sep="\n\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
plot(parabola, ax=left)
plot(quartic, ax=right)
figure.savefig("descent.png")
