"""One row of the speed table."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from symgd.arithmetic.programs import forget_code


@dataclass
class Case:
    """The same work done twice. Each side gets the number of the round, to vary its input with.

    Work "from text" must use that number in its formula, so that no cache serves it. Native
    code would serve any numbers, so it is thrown away before each round of that work.
    """

    work: str
    peer: str
    ours: Callable[[int], object]
    theirs: Callable[[int], object]
    rounds: int = 7

    def measure(self) -> tuple[float, float]:
        """Median seconds for symgd and for the peer, taking turns after one round to warm up."""
        times = []
        for k in range(self.rounds + 1):
            if "from text" in self.work:
                forget_code()
            times.append((_seconds(self.ours, k), _seconds(self.theirs, k)))
        ours, theirs = zip(*times[1:], strict=True)
        return median(ours), median(theirs)


def _seconds(work: Callable[[int], object], round_number: int) -> float:
    start = time.perf_counter()
    work(round_number)
    return time.perf_counter() - start


def _show(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def print_rows(topic: str) -> None:
    """Measure the `cases()` of one module of this folder."""
    for case in importlib.import_module(topic).cases():
        ours, theirs = case.measure()
        cells = [case.work, case.peer, _show(ours), _show(theirs), f"{theirs / ours:.1f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)
