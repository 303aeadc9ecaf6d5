"""What makes large graphs cheap to build: the table of nodes, and a pause for the collector."""

import gc
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar
from weakref import ref

P = ParamSpec("P")
T = TypeVar("T")
OWN_THREADS = "symgd"  # how the name of each starts


class SharedTable(Generic[T]):
    """A weak table that sweeps out its dead now and then. WeakValueDictionary is much slower."""

    def __init__(self) -> None:
        self._table: dict[Hashable, ref[T]] = {}
        self._lock, self._room = threading.RLock(), 4096

    def share(self, key: Hashable, build: Callable[..., T], a: Any, b: Any, c: Any) -> T:
        """The living object with this key, or else `build(a, b, c)`."""
        with self._lock:
            known = self._table.get(key)
            if known is not None and (found := known()) is not None:
                return found
            built = build(a, b, c)
            self._table[key] = ref(built)
            if len(self._table) > self._room:
                self._table = {key: kept for key, kept in self._table.items() if kept() is not None}
                self._room = 4096 + 3 * len(self._table)
            return built


def without_collection(build: Callable[P, T]) -> Callable[P, T]:
    """Graphs hold no cycles, yet looking for them would take most of the time of a large build.

    The collector belongs to the process, so it is paused only where no other code can notice.
    """

    @wraps(build)
    def paused(*args: P.args, **keywords: P.kwargs) -> T:
        if not (gc.isenabled() and _runs_alone()):
            return build(*args, **keywords)
        gc.disable()
        try:
            return build(*args, **keywords)
        finally:
            gc.enable()

    return paused


def _runs_alone() -> bool:
    if threading.active_count() == 1:
        return True
    return sum(not thread.name.startswith(OWN_THREADS) for thread in threading.enumerate()) <= 1
