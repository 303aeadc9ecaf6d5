"""Update rules, alone, in sweeps and on many variables, beside optax, numba and NumPy."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numba
import numpy as np
import optax
import sympy
from case import Case

from symgd import minimize, sweep

jax.config.update("jax_enable_x64", True)
START = np.array([-1.2, 1.0])
OPTAX = {"adam": lambda: optax.adam(1e-3), "adadelta": lambda: optax.adadelta(1.0)}


def text(k: int) -> str:
    return f"(1-x)**2 + {100 + k}*(y-x**2)**2"


def optax_loop(name: str, loss, steps: int):
    rule = OPTAX[name]()

    def step(_, carried):
        x, state = carried
        change, state = rule.update(jax.grad(loss)(x), state, x)
        return x + change, state

    return lambda x: jax.lax.fori_loop(0, steps, step, (x, rule.init(x)))[0]


def rosenbrock(k: int):
    return lambda v: (1 - v[0]) ** 2 + (100 + k) * (v[1] - v[0] ** 2) ** 2


def numba_adam(k: int):
    @numba.njit
    def run(x, y, steps):
        mx = my = vx = vy = 0.0
        p1 = p2 = 1.0
        for _ in range(steps):
            gy = 2 * (100 + k) * (y - x * x)
            gx = -2 * (1 - x) - 2 * x * gy
            mx, my = 0.9 * mx + 0.1 * gx, 0.9 * my + 0.1 * gy
            vx, vy = 0.999 * vx + 0.001 * gx * gx, 0.999 * vy + 0.001 * gy * gy
            p1, p2 = 0.9 * p1, 0.999 * p2
            x -= 1e-3 * mx / (1 - p1) / (math.sqrt(vx / (1 - p2)) + 1e-8)
            y -= 1e-3 * my / (1 - p1) / (math.sqrt(vy / (1 - p2)) + 1e-8)
        return x, y

    return run


def million_steps(name: str, offset: int) -> Iterator[Case]:
    def ours(k: int) -> object:
        return minimize(text(k + offset), START, name, steps=10**6)

    def fresh(k: int) -> object:
        return jax.jit(optax_loop(name, rosenbrock(k), 10**6))(START).block_until_ready()

    work = f"a million {name} steps in 2 variables"
    yield Case(f"{work}, from text", "optax, with its compile", ours, fresh)
    if name == "adam":
        yield Case(
            f"{work}, from text",
            "numba, with its compile",
            lambda k: ours(k + 50),
            lambda k: numba_adam(k)(*START, 10**6),
        )
    compiled = jax.jit(optax_loop(name, rosenbrock(0), 10**6))
    yield Case(
        f"{work}, compiled",
        "optax",
        lambda _: ours(0),
        lambda _: compiled(START).block_until_ready(),
    )


def by_sympy(k: int) -> object:
    expr, symbols = sympy.sympify(text(k)), sympy.symbols("x y")
    gradient, x = sympy.lambdify(symbols, [expr.diff(s) for s in symbols]), START
    for _ in range(100):
        x = x - 1e-3 * np.array(gradient(*x))
    return x


def sweeping(name: str) -> Case:
    starts = np.random.default_rng(0).uniform(-2, 2, (8192, 2))
    compiled = jax.jit(jax.vmap(optax_loop(name, rosenbrock(0), 2000)))
    return Case(
        f"8,192 starts x 2,000 {name} steps, compiled",
        "jax.vmap over optax",
        lambda _: sweep(text(0), starts, name, steps=2000).x,
        lambda _: compiled(starts).block_until_ready(),
    )


def wide(n: int, steps: int) -> Case:
    def loss(x):
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    chain = "sum(100*(x[i+1]-x[i]^2)^2 + (1-x[i])^2, i, 0, n-2)"
    start, compiled = np.tile(START, n // 2), jax.jit(optax_loop("adam", loss, steps))
    return Case(
        f"{steps:,} adam steps in {n:,} variables, compiled",
        "optax",
        lambda _: minimize(chain, start, "adam", params={"n": n}, steps=steps),
        lambda _: compiled(start).block_until_ready(),
        rounds=3,
    )


def cases() -> Iterator[Case]:
    yield Case(
        "100 gd steps, from text",
        "sympy + NumPy",
        lambda k: minimize(text(k), START, "gd", lr=1e-3, steps=100),
        by_sympy,
        rounds=41,
    )
    yield from million_steps("adam", 100)
    yield from million_steps("adadelta", 200)
    yield sweeping("adam")
    yield sweeping("adadelta")
    yield wide(10**5, 2000)
    yield wide(10**6, 200)
