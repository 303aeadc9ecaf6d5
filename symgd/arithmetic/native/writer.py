"""The arithmetic whose numbers are LLVM registers: evaluating a tape in it writes the code."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import count

from symgd.arithmetic.floats import to_float
from symgd.arithmetic.native import machine
from symgd.graph.nodes import Op
from symgd.graph.tape import Arithmetic, Form, evaluator

_INSTRUCTIONS = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "div": "fdiv",
    "and": "and",
    "or": "or",
}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq"}
_INTRINSICS = {"sqrt": "sqrt", "abs": "fabs", "floor": "floor", "ceil": "ceil"}
_LONGEST_PRODUCT = 16  # whole powers up to this are multiplied out


@dataclass(frozen=True)
class Value:
    text: str
    lanes: int = 1
    element: str = "double"
    fixed: bool = False  # the same in every turn of the loop
    known: float | None = None

    @property
    def type(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def constant(value: float) -> Value:
    return Value("0x" + struct.pack(">d", value).hex(), fixed=True, known=value)


def splat_constant(text: str, lanes: int, element: str = "double") -> Value:
    vector = text if lanes == 1 else f"splat ({element} {text})"
    return Value(vector, lanes, element, fixed=True)


@dataclass
class Module:
    """What the functions of one module need from outside."""

    declarations: set[str] = field(default_factory=set)
    addresses: dict[str, int] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=count)  # places in the argument `%numbers`

    def compile(self, functions: str, arguments: str) -> machine.Compiled:
        text = "\n".join([*sorted(self.declarations), functions])
        return machine.Compiled(text, arguments, self.addresses)


class Writer:
    """Writes one function with one loop. What is fixed goes `before` it, the rest in its `body`.

    Values of one lane and of many mix freely, so work common to all lanes is done once.
    """

    def __init__(self, module: Module) -> None:
        self.module = module
        self.before: list[str] = []
        self.body: list[str] = []
        self._names = count()

    def evaluate(self, form: Form, inputs: Sequence[Value]) -> list[Value]:
        """Raises NotImplementedError for an op that has no native form."""
        return evaluator(form, Arithmetic(self._number, self._function))(inputs)

    def _number(self, value: Fraction | None) -> Value:
        if value is None:
            return self.load("%numbers", next(self.module.numbers))
        return constant(to_float(value))

    def emit(
        self, code: str, lanes: int = 1, element: str = "double", fixed: bool = False
    ) -> Value:
        value = Value(f"%v{next(self._names)}", lanes, element, fixed)
        (self.before if fixed else self.body).append(f"{value.text} = {code}")
        return value

    def address(self, base: str, offset: int | str, element: str = "double") -> str:
        code = f"getelementptr {element}, ptr {base}, i64 {offset}"
        return self.emit(code, fixed=isinstance(offset, int)).text

    def load(self, base: str, offset: int, lanes: int = 1, element: str = "double") -> Value:
        """Read, before the loop, an element of an array."""
        kind, place = Value("", lanes, element).type, self.address(base, offset, element)
        return self.emit(f"load {kind}, ptr {place}, align 8", lanes, element, fixed=True)

    def store(self, value: Value, base: str, offset: int | str) -> None:
        self.body.append(f"store {value}, ptr {self.address(base, offset)}, align 8")

    def widen(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        if value.known is not None:
            return splat_constant(value.text, lanes)
        emit = partial(self.emit, lanes=lanes, element=value.element, fixed=value.fixed)
        kind = f"<{lanes} x {value.element}>"
        first = emit(f"insertelement {kind} poison, {value}, i64 0")
        return emit(f"shufflevector {first}, {kind} poison, <{lanes} x i32> zeroinitializer")

    def call(self, name: str, result: Value, args: Sequence[Value]) -> Value:
        """Call a function whose result is of the same kind as `result`."""
        self.module.declarations.add(
            f"declare {result.type} @{name}({', '.join(arg.type for arg in args)}) nounwind"
        )
        code = f"call {result.type} @{name}({', '.join(map(str, args))})"
        if result.type == "void":
            self.body.append(code)
            return result
        return self.emit(code, result.lanes, result.element, all(arg.fixed for arg in args))

    def apply(self, template: str, *args: Value, element: str | None = None) -> Value:
        """One instruction on arguments brought to the same width."""
        lanes = max(arg.lanes for arg in args)
        code = template.format(*(self.widen(arg, lanes) for arg in args))
        return self.emit(code, lanes, element or args[-1].element, all(a.fixed for a in args))

    def binary(self, instruction: str, a: Value, b: Value) -> Value:
        return self.apply(instruction + " {0}, {1.text}", a, b)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.apply("select {0}, {1}, {2}", condition, a, b)

    def _function(self, op: Op) -> Callable[..., Value] | None:
        name = op.name
        if op.foreign:
            return None
        if name in _INSTRUCTIONS:
            return partial(self.binary, _INSTRUCTIONS[name])
        if name in _COMPARISONS:
            return partial(self.apply, f"fcmp {_COMPARISONS[name]} {{0}}, {{1.text}}", element="i1")
        if name in _INTRINSICS:
            return lambda x: self.call(f"llvm.{_INTRINSICS[name]}.{suffix(x)}", x, [x])
        own: dict[str, Callable[..., Value]] = {
            "neg": partial(self.apply, "fneg {0}"),
            "not": lambda a: self.binary("xor", a, splat_constant("true", a.lanes, "i1")),
            "where": self.select,
            "pow": self._power,
            "pi": lambda: constant(math.pi),
            "undefined": lambda: constant(math.nan),
        }
        if name in own:
            return own[name]
        in_c = not op.definition and machine.scalar_function(op.c or name)
        return partial(self._library_call, op.c or name) if in_c else None

    def _power(self, base: Value, exponent: Value) -> Value:
        power = exponent.known
        if not power or abs(power) > _LONGEST_PRODUCT or not power.is_integer():
            return self._library_call("pow", base, exponent)
        factor = base if power > 0 else self.binary("fdiv", constant(1), base)
        product = factor
        for bit in bin(abs(int(power)))[3:]:
            product = self.binary("fmul", product, product)
            if bit == "1":
                product = self.binary("fmul", product, factor)
        return product

    def _library_call(self, name: str, *args: Value) -> Value:
        """Call C, on as many lanes at a time as this machine has a function for."""
        lanes, width = max(arg.lanes for arg in args), machine.target().vector_maths
        address = machine.vector_function(name, len(args)) if lanes >= width else None
        if address is None:
            address, width = machine.scalar_function(name), 1
        if address is None:
            raise NotImplementedError(name)
        name = f"symgd_{name}_{width}"
        self.module.addresses[name] = address
        wide = [self.widen(arg, lanes) for arg in args]
        if width == lanes:
            return self.call(name, wide[0], wide)
        result = Value("poison", lanes, fixed=True)
        for lane in range(0, lanes, width):
            parts = [self._extract(arg, lane, width) for arg in wide]
            result = self._insert(result, self.call(name, parts[0], parts), lane)
        return result

    def _extract(self, whole: Value, lane: int, width: int) -> Value:
        if width == 1:
            return self.emit(f"extractelement {whole}, i64 {lane}", fixed=whole.fixed)
        part = Value("", width)
        name = f"llvm.vector.extract.{suffix(part)}.{suffix(whole)}"
        return self.call(name, part, [whole, integer(lane)])

    def _insert(self, whole: Value, part: Value, lane: int) -> Value:
        if part.lanes == 1:
            code = f"insertelement {whole}, {part}, i64 {lane}"
            return self.emit(code, whole.lanes, fixed=whole.fixed and part.fixed)
        name = f"llvm.vector.insert.{suffix(whole)}.{suffix(part)}"
        return self.call(name, whole, [whole, part, integer(lane)])


def integer(value: int, element: str = "i64") -> Value:
    return Value(str(value), element=element, fixed=True)


def suffix(value: Value) -> str:
    """A type as the names of LLVM's intrinsics spell it."""
    return "f64" if value.lanes == 1 else f"v{value.lanes}f64"
