"""The functions that formula text may call."""

from symgd.graph import ops
from symgd.graph.nodes import OPS, POW, Op

_PLAIN = """exp expm1 log log1p log2 log10 sigmoid softplus logaddexp sqrt cbrt hypot atan2 abs sign
    floor ceil relu max min erf erfc gamma loggamma polygamma sum where undefined"""
TRIGONOMETRIC = [name + h for name in ("sin", "cos", "tan", "sec", "csc", "cot") for h in ("", "h")]

FUNCTIONS: dict[str, Op] = {name: OPS[name] for name in [*_PLAIN.split(), *TRIGONOMETRIC]}
FUNCTIONS |= {arc + name: OPS["a" + name] for name in TRIGONOMETRIC for arc in ("a", "arc")}
FUNCTIONS |= {f"ar{name}": OPS["a" + name] for name in ("sinh", "cosh", "tanh")}
FUNCTIONS |= {name.replace("csc", "cosec"): op for name, op in FUNCTIONS.items() if "csc" in name}
FUNCTIONS |= {
    "arctan2": ops.ATAN2,
    "ln": OPS["log"],
    "pow": POW,
    "power": POW,
    "maximum": ops.MAX,
    "minimum": ops.MIN,
}

# These are everyday names of variables too, so they are functions only before a bracket.
NEED_BRACKETS = {"gamma", "sum", "where", "undefined", "power", "maximum", "minimum"}
# What other countries and books call them. These may as well be variables, so they are not read.
OTHER_NAMES = {"tg": "tan", "ctg": "cot", "cotg": "cot", "cotan": "cot", "arctg": "atan"}
OTHER_NAMES |= {"sen": "sin", "sgn": "sign", "lg": "log10 or log2"}


def argument_counts(name: str) -> range:
    """How many arguments a function takes."""
    if name == "log":
        return range(1, 3)
    if name in ("max", "min", "maximum", "minimum", "hypot"):
        return range(2, 2**31)
    count = len(FUNCTIONS[name].partials)
    return range(count, count + 1)
