"""A line through three points: by least squares, and by gradient descent on the same loss."""

from symgd import fit, plot

model = "height = intercept + slope*weight"
people = {"weight": [0.5, 2.3, 2.9], "height": [1.4, 1.9, 3.2]}

line = fit(model, people)
print(line)
plot(line).figure.savefig("height_fit.png")

descent = fit(model, people, {"intercept": 0, "slope": 1}, "gd", lr=0.05, steps=100)
print(descent.history)
plot(descent, kind="contour").figure.savefig("height_descent.png")
