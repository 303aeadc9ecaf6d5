"""The two shapes of native loop: over rows, and over steps.

Each takes first the numbers that its forms leave out, so that new values need no new code.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Literal

from symgd.arithmetic.native.machine import Compiled
from symgd.arithmetic.native.writer import (
    Module,
    Value,
    Writer,
    constant,
    integer,
    splat_constant,
    suffix,
)
from symgd.graph.tape import Form

# What becomes of an output: it is summed over the rows, stored in an array, or added to one.
Fate = Literal["sum", "store", "add"]
_LINES = "\n".join


@lru_cache(maxsize=128)
def compile_rows(tape: Form, columns: int, fates: Sequence[Fate], lanes: int) -> Compiled:
    """`(numbers*, scalars*, arrays**, sums*, start, stop)`. The last `columns` inputs vary by row.

    `arrays` points to those columns, then to the outputs that are not summed.
    """
    module = Module()
    return module.compile(_rows(module, "entry", tape, columns, fates, lanes), "ppppii")


@cache
def repeater() -> Compiled:
    """`(table*, sums*, start, stop)` -> whether a sum is not finite. It repeats a loop over rows.

    The table holds the addresses of the loop and its numbers, and the counts of repeats, scalars,
    arrays and sums. Then, for each repeat, come the addresses of its scalars and other arrays.
    """
    names = ["code", "numbers", "repeats", "scalars", "arrays", "count"]
    head = (
        f"%at{k} = getelementptr i64, ptr %table, i64 {k}\n%{name} = load i64, ptr %at{k}"
        for k, name in enumerate(names)
    )
    return Module().compile(
        f"""
define i64 @entry(ptr %table, ptr %sums, i64 %start, i64 %stop) nounwind {{
before:
{_LINES(head)}
%rows = inttoptr i64 %code to ptr
%constants = inttoptr i64 %numbers to ptr
%values = alloca double, i64 %scalars
%first = getelementptr i64, ptr %table, i64 {len(names)}
%all = mul i64 %repeats, %count
br label %repeat
repeat:
%done = phi i64 [0, %before], [%next, %run]
%skipped = mul i64 %done, %arrays
%own = getelementptr ptr, ptr %first, i64 %skipped
br label %gather
gather:
%k = phi i64 [0, %repeat], [%k1, %copy]
%entry = getelementptr ptr, ptr %own, i64 %k
%gathered = icmp eq i64 %k, %scalars
br i1 %gathered, label %run, label %copy
copy:
%source = load ptr, ptr %entry
%value = load double, ptr %source
%slot = getelementptr double, ptr %values, i64 %k
store double %value, ptr %slot
%k1 = add i64 %k, 1
br label %gather
run:
%offset = mul i64 %done, %count
%out = getelementptr double, ptr %sums, i64 %offset
call i64 %rows(ptr %constants, ptr %values, ptr %entry, ptr %out, i64 %start, i64 %stop)
%next = add i64 %done, 1
%more = icmp slt i64 %next, %repeats
br i1 %more, label %repeat, label %check
check:
%j = phi i64 [0, %run], [%j1, %check]
%so_far = phi double [0.0, %run], [%zero, %check]
%place = getelementptr double, ptr %sums, i64 %j
%sum = load double, ptr %place
%gap = fsub double %sum, %sum
%zero = fadd double %so_far, %gap
%j1 = add i64 %j, 1
%left = icmp slt i64 %j1, %all
br i1 %left, label %check, label %after
after:
%broken = fcmp uno double %zero, 0.0
%answer = zext i1 %broken to i64
ret i64 %answer
}}""",
        "ppii",
    )


def _rows(
    module: Module, name: str, tape: Form, columns: int, fates: Sequence[Fate], lanes: int
) -> str:
    code = Writer(module)
    scalars = [code.load("%scalars", k) for k in range(tape.inputs - columns)]
    array_count = columns + sum(fate != "sum" for fate in fates)
    arrays = iter([code.load("%arrays", k, element="ptr").text for k in range(array_count)])
    memory = _MaskedMemory(code, lanes)
    row = [memory.load(next(arrays)) for _ in range(columns)]

    phis: list[str] = []
    totals: list[Value] = []
    zero = splat_constant("0.0", lanes)
    for value, fate in zip(code.evaluate(tape, scalars + row), fates, strict=True):
        if fate == "sum":
            so_far = Value(f"%sum{len(totals)}", lanes)
            totals.append(code.binary("fadd", so_far, code.select(memory.mask, value, zero)))
            phis.append(_phi(so_far, zero, totals[-1]))
        else:
            array = next(arrays)
            if fate == "add":
                value = code.binary("fadd", memory.load(array), value)
            memory.store(value, array)

    body, code.body = code.body, []
    for k, total in enumerate(totals):
        reduce = f"llvm.vector.reduce.fadd.{suffix(total)}"
        scalar = total if lanes == 1 else code.call(reduce, Value(""), [constant(0), total])
        code.store(scalar, "%sums", k)
    return f"""
define i64 @{name}(ptr %numbers, ptr %scalars, ptr %arrays, ptr %sums,
    i64 %start, i64 %stop) nounwind {{
before:
{_LINES(code.before)}
br label %loop
loop:
%row = phi i64 [%start, %before], [%following, %again]
{_LINES(phis + body)}
br label %again
again:
%following = add i64 %row, {lanes}
%more = icmp slt i64 %following, %stop
br i1 %more, label %loop, label %after
after:
{_LINES(code.body)}
ret i64 0
}}"""


class _MaskedMemory:
    """Reads and writes the lanes at `%row` that come before `%stop`, and no others."""

    def __init__(self, code: Writer, lanes: int) -> None:
        self.code, self.lanes = code, lanes
        self.mask = Value("true", element="i1")
        if lanes > 1:
            left = code.widen(code.emit("sub i64 %stop, %row", element="i64"), lanes)
            offsets = ", ".join(f"i64 {k}" for k in range(lanes))
            self.mask = code.emit(f"icmp sgt {left}, <{offsets}>", lanes, "i1")

    def _place(self, array: str) -> Value:
        return Value(self.code.address(array, "%row"), element="ptr")

    def load(self, array: str) -> Value:
        if self.lanes == 1:
            return self.code.emit(f"load double, {self._place(array)}")
        filler = splat_constant("1.0", self.lanes)
        args = [self._place(array), integer(8, "i32"), self.mask, filler]
        return self.code.call(f"llvm.masked.load.{suffix(filler)}.p0", filler, args)

    def store(self, value: Value, array: str) -> None:
        if self.lanes == 1:
            self.code.store(value, array, "%row")
            return
        value = self.code.widen(value, self.lanes)
        args = [value, self._place(array), integer(8, "i32"), self.mask]
        self.code.call(f"llvm.masked.store.{suffix(value)}.p0", Value("", element="void"), args)


def _phi(value: Value, first: Value, following: Value) -> str:
    return f"{value.text} = phi {value.type} [{first.text}, %before], [{following.text}, %again]"


@lru_cache(maxsize=64)
def compile_steps(
    step: Form,
    widths: Sequence[int],
    recorded: int = 0,
    batch: Form | None = None,
    batch_lanes: int = 1,
) -> Compiled:
    """`(numbers*, state*, count, trace*, columns**, first row, batch size, rows)` -> steps taken.

    `step` maps the state to the next values of its leading entries, then a condition to halt on.
    A lane that halts keeps its state, and the loop ends when all have. `widths` gives the lanes of
    each entry; all are laid out at the largest width. After each step, the first `recorded` entries
    go to `trace`. With a `batch` tape, which reads the state and a row, the inputs of `step` go on
    with that tape's sums over the next batch, and the number of its rows; its numbers come first.
    """
    module, lanes, carried = Module(), max(widths), len(step.results) - 1
    code = Writer(module)
    first = [code.load("%state", k * lanes, width) for k, width in enumerate(widths)]
    state = [
        replace(value, text=f"%now{k}", fixed=False) for k, value in enumerate(first[:carried])
    ]
    inputs, rows_function = state + first[carried:], ""
    if batch:
        fates: list[Fate] = ["sum"] * len(batch.results)
        columns = batch.inputs - len(widths)
        rows_function = _rows(module, "batch", batch, columns, fates, batch_lanes)
        inputs += _batch_sums(code, state, len(fates))

    *following, halt = code.evaluate(step, inputs)
    following = [code.widen(new, old.lanes) for new, old in zip(following, state, strict=True)]
    if lanes > 1:
        halt = code.widen(halt, lanes)
        following = [
            code.select(halt, old, new) if old.lanes > 1 else new
            for new, old in zip(following, state, strict=True)
        ]
        bits = code.emit(f"bitcast {halt} to i{lanes}")
        halt = code.emit(f"icmp eq i{lanes} {bits.text}, -1")
    phis = [_phi(*values) for values in zip(state, first, following, strict=False)]

    body, code.body = code.body, []
    for k, value in enumerate(following[:recorded]):
        code.store(value, "%trace", code.emit(f"add i64 %offset, {k}").text)
    recording, code.body = code.body, []
    for k, value in enumerate(state):
        code.store(value, "%state", k * lanes)
    return module.compile(
        f"""{rows_function}
define i64 @entry(ptr %numbers, ptr %state, i64 %count, ptr %trace,
    ptr %columns, i64 %first, i64 %size, i64 %rows) nounwind {{
before:
{_LINES(code.before)}
br label %loop
loop:
%done = phi i64 [0, %before], [%next, %again]
{_LINES(phis)}
%finished = icmp eq i64 %done, %count
br i1 %finished, label %after, label %step
step:
{_LINES(body)}
br i1 {halt.text}, label %after, label %again
again:
%offset = mul i64 %done, {recorded}
{_LINES(recording)}
%next = add i64 %done, 1
br label %loop
after:
{_LINES(code.body)}
ret i64 %done
}}""",
        "ppippiii",
    )


def _batch_sums(code: Writer, state: Sequence[Value], count: int) -> list[Value]:
    for k, value in enumerate(state):
        code.store(value, "%state", k)
    code.before.append(f"%sums = alloca double, i64 {count}")
    code.body += [
        "%skipped = mul i64 %done, %size",
        "%start = add i64 %first, %skipped",
        "%end = add i64 %start, %size",
        "%short = icmp sgt i64 %end, %rows",
        "%stop = select i1 %short, i64 %rows, i64 %end",
        "%length = sub i64 %stop, %start",
        "call i64 @batch(ptr %numbers, ptr %state, ptr %columns, ptr %sums, i64 %start, i64 %stop)",
    ]
    sums = [code.emit(f"load double, ptr {code.address('%sums', k)}") for k in range(count)]
    return [*sums, code.emit("sitofp i64 %length to double")]
