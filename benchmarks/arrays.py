"""Formulas in matrix notation, beside JAX and optax."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from case import Case

from symgd import Formula, minimize

jax.config.update("jax_enable_x64", True)
RNG = np.random.default_rng(0)
NETWORK = "mean((tanh(X@W + c)@v - y)^2)"
CALLS = 20  # in a round


def network(p, X, y):
    return jnp.mean((jnp.tanh(X @ p["W"] + p["c"]) @ p["v"] - y) ** 2)


def for_network(rows: int, inputs: int, hidden: int) -> tuple[dict, dict]:
    start = {
        "W": RNG.normal(size=(inputs, hidden)) / inputs**0.5,
        "c": np.zeros(hidden),
        "v": RNG.normal(size=hidden) / hidden**0.5,
    }
    X = RNG.normal(size=(rows, inputs))
    return start, {"X": X, "y": np.sin(X[:, 0]) * X[:, 1]}


def gradients(work: str, text: str, loss, start: dict, data: dict) -> Case:
    shapes = {name: array.shape for name, array in start.items()}
    ours = Formula(text, params=data, shapes=shapes).lambdify()
    theirs, given = jax.jit(jax.value_and_grad(loss)), jax.device_put((start, *data.values()))
    assert np.isclose(ours(*start.values())[0], theirs(*given)[0])
    return Case(
        f"{CALLS} values and gradients: {work}",
        "JAX, jitted",
        lambda _: [ours(*start.values()) for _ in range(CALLS)],
        lambda _: [jax.block_until_ready(theirs(*given)) for _ in range(CALLS)],
        rounds=15,
    )


def training(rows: int, inputs: int, hidden: int, steps: int) -> Case:
    start, data = for_network(rows, inputs, hidden)
    rule = optax.adam(1e-3)

    def theirs(k: int) -> object:
        def train(p, X, y):
            def step(_, carried):
                p, state = carried
                change, state = rule.update(
                    jax.grad(lambda p: (k + 2) * network(p, X, y))(p), state
                )
                return optax.apply_updates(p, change), state

            return jax.lax.fori_loop(0, steps, step, (p, rule.init(p)))[0]

        return jax.block_until_ready(jax.jit(train)(start, *data.values()))

    return Case(
        f"{steps:,} adam steps on a network, {rows:,} x {inputs} x {hidden}, from text",
        "optax, with its compile",
        lambda k: minimize(f"{k + 2}*{NETWORK}", start, "adam", params=data, steps=steps),
        theirs,
        rounds=3,
    )


def cases() -> Iterator[Case]:
    X, w = RNG.normal(size=(100_000, 100)), {"w": RNG.normal(size=100) / 10}
    data = {"X": X, "y": np.sign(RNG.normal(size=len(X)))}
    yield gradients(
        "least squares, 100,000 x 100",
        "||Xw - y||^2",
        lambda p, X, y: jnp.sum((X @ p["w"] - y) ** 2),
        w,
        data,
    )
    yield gradients(
        "logistic loss, 100,000 x 100",
        "sum(log(1 + exp(-y*(X@w))))",
        lambda p, X, y: jnp.logaddexp(0, -y * (X @ p["w"])).sum(),
        w,
        data,
    )
    yield gradients(
        "softmax loss, 100,000 x 100 x 10",
        "sum(logsumexp(X@W, axis=1)) - sum(Y*(X@W))",
        lambda p, X, Y: jax.nn.logsumexp(Z := X @ p["W"], axis=1).sum() - (Y * Z).sum(),
        {"W": RNG.normal(size=(100, 10)) / 10},
        {"X": X, "Y": np.eye(10)[RNG.integers(0, 10, len(X))]},
    )
    for size in (100_000, 20, 32), (10_000, 50, 64):
        work = "a network, {:,} x {} x {}".format(*size)
        yield gradients(work, NETWORK, network, *for_network(*size))
    yield training(200, 5, 16, 2000)
    yield training(1000, 20, 32, 2000)
    yield training(10_000, 50, 64, 500)
    yield training(100_000, 20, 32, 100)
