"""The update rules, with PyTorch's equations and defaults, and the functions to write your own.

>>> from symgd import minimize, rules
>>> minimize("x^2", 1, rules.Momentum(lr=0.25, momentum=0.5), steps=2).x
array([0.])
"""

from symgd.engine.trace import Rule as Rule
from symgd.engine.trace import State as State
from symgd.graph import nodes, ops
from symgd.graph.nodes import Node, Operand

sqrt, exp, log, tanh, sign = ops.SQRT, ops.EXP, nodes.LOG, ops.TANH, ops.SIGN
maximum, minimum, where = ops.MAX, ops.MIN, nodes.WHERE


class GD(Rule):
    """Gradient descent (Cauchy, 1847). With no `lr`, `minimize` picks each step by line search."""

    lr: float = None  # type: ignore[assignment]

    def step(self, s: State, x: Node, g: Node) -> Node:
        return x - self.lr * g

    def stable_rate(self, curvature: float) -> float:
        return 2 / curvature


class Momentum(Rule):
    """The heavy ball (Polyak, 1964)."""

    lr = 0.001
    momentum = 0.9

    def step(self, s: State, x: Node, g: Node) -> Node:
        s.v = self.momentum * s.v + g
        return x - self.lr * s.v

    def stable_rate(self, curvature: float) -> float:
        return 2 * (1 + self.momentum) / curvature


class Nesterov(Momentum):
    """Momentum with the gradient taken ahead (Nesterov, 1983). `lookahead` reports that point."""

    lookahead = False

    def probe(self, s: State, x: Node) -> Node:
        return x if self.lookahead else x + self.momentum * s.v

    def step(self, s: State, x: Node, g: Node) -> Node:
        if self.lookahead:
            s.v = self.momentum * s.v + g
            return x - self.lr * (g + self.momentum * s.v)
        s.v = self.momentum * s.v - self.lr * g
        return x + s.v

    def stable_rate(self, curvature: float) -> float:
        return super().stable_rate(curvature) / (1 + 2 * self.momentum)


class _Adaptive(Rule):
    """A rule that divides by a root. Sources disagree on whether eps goes under it."""

    lr = 0.001
    eps = 1e-8
    eps_placement = "outside"

    def root(self, square: Node) -> Node:
        inside = self.eps_placement == "inside"
        return sqrt(square + self.eps) if inside else sqrt(square) + self.eps


def _average(decay: float, old: Node, new: Node) -> Node:
    return decay * old + (1 - decay) * new


class Adagrad(_Adaptive):
    """Steps shrink with the sum of squared gradients (Duchi, Hazan and Singer, 2011)."""

    lr = 0.01
    eps = 1e-10

    def step(self, s: State, x: Node, g: Node) -> Node:
        s.s = s.s + g**2
        return x - self.lr * g / self.root(s.s)


class RMSprop(_Adaptive):
    """Adagrad with a running mean in place of the sum (Tieleman and Hinton, 2012)."""

    lr = 0.01
    rho = 0.99

    def step(self, s: State, x: Node, g: Node) -> Node:
        s.s = _average(self.rho, s.s, g**2)
        return x - self.lr * g / self.root(s.s)


class Adadelta(_Adaptive):
    """RMSprop whose rate is the size of its own recent steps (Zeiler, 2012)."""

    lr = 1.0
    rho = 0.9
    eps = 1e-6
    eps_placement = "inside"

    def step(self, s: State, x: Node, g: Node) -> Node:
        s.s = _average(self.rho, s.s, g**2)
        s.change = g * self.root(s.d) / self.root(s.s)
        s.d = _average(self.rho, s.d, s.change**2)
        return x - self.lr * s.change


class _Moments(_Adaptive):
    """Adam and its kin, which keep running means of the gradient and of its square."""

    beta1 = 0.9
    beta2 = 0.999

    def moments(self, s: State, g: Node) -> None:
        s.m = _average(self.beta1, s.m, g)
        s.v = _average(self.beta2, s.v, g**2)


class Adam(_Moments):
    """Momentum over RMSprop, both corrected for starting at zero (Kingma and Ba, 2015)."""

    amsgrad = False

    def step(self, s: State, x: Node, g: Node) -> Node:
        self.moments(s, g)
        if self.amsgrad:
            s.v_max = maximum(s.v_max, s.v)
        s.m_hat = s.m / (1 - self.beta1**s.t)
        s.v_hat = (s.v_max if self.amsgrad else s.v) / (1 - self.beta2**s.t)
        return x - self.lr * s.m_hat / self.root(s.v_hat)


class AdamW(Adam):
    """Adam that also shrinks x towards zero (Loshchilov and Hutter, 2019)."""

    weight_decay = 0.01

    def step(self, s: State, x: Node, g: Node) -> Node:
        return super().step(s, (1 - self.lr * self.weight_decay) * x, g)


class Adamax(Rule):
    """Adam with the largest recent gradient in place of the root (Kingma and Ba, 2015)."""

    lr = 0.002
    beta1 = 0.9
    beta2 = 0.999
    eps = 1e-8

    def step(self, s: State, x: Node, g: Node) -> Node:
        s.m = _average(self.beta1, s.m, g)
        s.u = maximum(self.beta2 * s.u, abs(g) + self.eps)
        return x - self.lr / (1 - self.beta1**s.t) * s.m / s.u


class NAdam(_Moments):
    """Adam with Nesterov's momentum, which warms up (Dozat, 2016)."""

    lr = 0.002
    momentum_decay = 0.004

    def start(self) -> dict[str, Operand]:
        return {"p": 1}

    def step(self, s: State, x: Node, g: Node) -> Node:
        self.moments(s, g)
        decay: float = 0.96**self.momentum_decay
        s.mu = self.beta1 * (1 - decay**s.t / 2)
        s.mu_next = self.beta1 * (1 - decay * decay**s.t / 2)
        s.p = s.p * s.mu
        s.m_hat = s.mu_next / (1 - s.p * s.mu_next) * s.m + (1 - s.mu) / (1 - s.p) * g
        return x - self.lr * s.m_hat / self.root(s.v / (1 - self.beta2**s.t))


class RAdam(_Moments):
    """Adam that uses plain momentum until its variance can be trusted (Liu et al., 2020)."""

    def step(self, s: State, x: Node, g: Node) -> Node:
        self.moments(s, g)
        s.m_hat = s.m / (1 - self.beta1**s.t)
        s.R = 2 / (1 - self.beta2) - 1
        s.r = s.R - 2 * s.t * self.beta2**s.t / (1 - self.beta2**s.t)
        s.trust = (s.r - 4) * (s.r - 2) * s.R / ((s.R - 4) * (s.R - 2) * maximum(s.r, 5))
        scale = sqrt(abs(s.trust) * (1 - self.beta2**s.t)) / self.root(s.v)
        return x - self.lr * s.m_hat * where(s.r > 5, scale, 1)


class Rprop(Rule):
    """Steps grow while the gradient keeps its sign (Riedmiller and Braun, 1993)."""

    lr = 0.01
    grow = 1.2
    shrink = 0.5
    min_step = 1e-6
    max_step = 50.0

    def start(self) -> dict[str, Operand]:
        return {"size": self.lr}

    def step(self, s: State, x: Node, g: Node) -> Node:
        s.turn = sign(g) * s.way
        s.factor = where(s.turn > 0, self.grow, where(s.turn < 0, self.shrink, 1))
        s.size = minimum(maximum(s.factor * s.size, self.min_step), self.max_step)
        s.way = where(s.turn < 0, 0, sign(g))
        return x - s.size * s.way


RULES: dict[str, type[Rule]] = {
    rule.name(): rule
    for rule in (
        GD,
        Momentum,
        Nesterov,
        Adagrad,
        RMSprop,
        Adadelta,
        Adam,
        AdamW,
        Adamax,
        NAdam,
        RAdam,
        Rprop,
    )
}
