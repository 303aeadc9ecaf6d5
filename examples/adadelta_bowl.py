"""The bowl x^2 + y^2 as a surface, as contours, and with 120 steps of Adadelta.

A popular tutorial adds eps after taking the root, where Zeiler's paper adds it before.
`eps_placement="outside"` gives the tutorial's digits.
"""

from math import isclose

from symgd import minimize, plot

bowl = "x^2 + y^2"
start = (-0.165955990594852, 0.4406489868843162)
result = minimize(bowl, start, "adadelta", rho=0.99, eps=1e-3, eps_placement="outside", steps=120)
print(result)
assert isclose(result["x"], -8.03777865e-9, rel_tol=1e-8)
assert isclose(result["y"], 9.60673346e-4, rel_tol=1e-8)

plot(bowl, kind="surface", bounds=(-1, 1)).figure.savefig("bowl_surface.png")
plot(bowl, bounds=(-1, 1)).figure.savefig("bowl_contours.png")
plot({"Adadelta": result}, bounds=(-1, 1)).figure.savefig("bowl_adadelta.png")
