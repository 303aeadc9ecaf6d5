"""Fitting, beside curve_fit, lmfit and optax."""

from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import optax
from case import Case
from lmfit.models import ExpressionModel
from scipy.optimize import curve_fit

import symgd

jax.config.update("jax_enable_x64", True)

DECAY = "a*exp(-k*x) + c", lambda x, a, k, c: a * np.exp(-k * x) + c
PEAK = (
    "a*exp(-(x - m)^2/(2*s^2)) + b*x + c",
    lambda x, a, m, s, b, c: a * np.exp(-((x - m) ** 2) / (2 * s**2)) + b * x + c,
)
DECAY_TRUTH, DECAY_START = (3, 0.7, 1), {"a": 1.0, "k": 1.0, "c": 0.0}
PEAK_TRUTH, PEAK_START = (3, 5, 1, 0.1, 1), {"a": 1.0, "m": 4.5, "s": 1.5, "b": 0.0, "c": 0.0}
BATCH, EPOCHS = 32, 5
_FRESH = count(1)


def _data(function, truth, rows):
    x = np.linspace(0, 10, rows)
    return {"x": x, "y": function(x, *truth) + np.random.default_rng(0).normal(0, 0.05, rows)}


def _fit(text, *arguments):
    """With a constant that was never used before, so that no cache serves it."""
    return symgd.fit(f"y = {text} + {next(_FRESH)}/1000", *arguments)


def _long(work, model, truth, start, rows, rounds):
    text, function = model
    data = _data(function, truth, rows)

    def ours(k):
        assert _fit(text, data, start).success

    def theirs(k):
        return curve_fit(function, data["x"], data["y"], list(start.values()))

    return Case(f"{work}, from text", "curve_fit", ours, theirs, rounds)


def _short():
    text, function = DECAY
    data = _data(function, DECAY_TRUTH, 20)

    def ours(k):
        assert _fit(text, data, DECAY_START).success

    def theirs(k):
        model = ExpressionModel(f"{text} + {k + 1}/1000")
        assert model.fit(data["y"], x=data["x"], **DECAY_START).success

    return Case("Fit 20 rows, from text", "lmfit's ExpressionModel", ours, theirs, 31)


def _batches(shuffle):
    """Both sides compile in the round that warms up. optax runs each epoch in one `lax.scan`."""
    text, function = DECAY
    data, adam = _data(function, DECAY_TRUTH, 10**6), optax.adam(0.01)

    def loss(p, x, y):
        return jnp.sum((y - p[0] * jnp.exp(-p[1] * x) - p[2]) ** 2)

    def step(carried, batch):
        p, state = carried
        update, state = adam.update(jax.grad(loss)(p, *batch), state)
        return (optax.apply_updates(p, update), state), None

    epoch = jax.jit(lambda carried, batches: jax.lax.scan(step, carried, batches)[0])

    def theirs(k):
        p, random = jnp.array(list(DECAY_START.values())), np.random.default_rng(k)
        carried = p, adam.init(p)
        for _ in range(EPOCHS):
            order = random.permutation(10**6) if shuffle else slice(None)
            carried = epoch(carried, [data[name][order].reshape(-1, BATCH) for name in "xy"])
        return jax.block_until_ready(carried)

    def ours(k):
        options = {"lr": 0.01, "batch_size": BATCH, "epochs": EPOCHS, "shuffle": shuffle}
        return symgd.fit(f"y = {text}", data, DECAY_START, "adam", seed=k, **options)

    order = "shuffled" if shuffle else "in order"
    work = f"Adam, {EPOCHS} epochs of a million rows in batches of {BATCH}, {order}"
    return Case(work, "optax, jitted", ours, theirs, 5)


def cases():
    return [
        _long("Fit a million rows, 3 parameters", DECAY, DECAY_TRUTH, DECAY_START, 10**6, 7),
        _long("Fit a million rows, 5 parameters", PEAK, PEAK_TRUTH, PEAK_START, 10**6, 7),
        _long("Fit ten million rows, 3 parameters", DECAY, DECAY_TRUTH, DECAY_START, 10**7, 3),
        _short(),
        _batches(shuffle=False),
        _batches(shuffle=True),
    ]
