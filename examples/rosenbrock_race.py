"""Four update rules race along Rosenbrock's valley."""

from symgd import animate, compare, plot

rates = {"gd": 0.001, "momentum": 0.0003, "rmsprop": 0.003, "adam": 0.1}
methods = {name: {"lr": rate} for name, rate in rates.items()}
race = compare("100(y - x^2)^2 + (1 - x)^2", (-1.5, -0.5), methods, steps=2000)
print(race)

plot(race).figure.savefig("race.png")
plot(race, kind="convergence").figure.savefig("race_convergence.png")
animate(race, frames=40).save("race.gif")
