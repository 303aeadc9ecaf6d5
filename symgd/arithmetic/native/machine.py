"""This processor, its maths libraries, and the compiler."""

import ctypes
import logging
import os
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

_OLDEST_LLVM = 20  # that of llvmlite 0.45; pip does not enforce it where llvmlite is optional
_NO_COMPILER = threading.Lock()  # taken for good by the first thread to find that there is none


@dataclass(frozen=True)
class Target:
    cpu: str
    features: str = ""
    vector_maths: int = 0  # lanes in the glibc vector functions to call, or 0 for none


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    if llvm.llvm_version_info[0] < _OLDEST_LLVM:
        raise ImportError(f"its LLVM is older than version {_OLDEST_LLVM}")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def can_compile() -> bool:
    """Whether llvmlite loads and its code may run. If not, the log says why, once."""
    if not _NO_COMPILER.locked():
        try:
            _llvm().check_jit_execution()  # each time, since a process can lose that right
        except Exception as error:  # a broken installation may raise anything
            if _NO_COMPILER.acquire(blocking=False):
                logging.getLogger("symgd").warning(
                    "symgd cannot compile with llvmlite here, so long runs are slower: %s", error
                )
    return not _NO_COMPILER.locked()


@cache
def target() -> Target:
    """The host. SYMGD_CPU names an older processor instead, and turns vector maths off."""
    if cpu := os.environ.get("SYMGD_CPU"):
        return Target(cpu)
    try:
        features = _llvm().get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask every processor, and a name alone may promise too much
        return Target("generic")
    lanes = 8 if features.get("avx512dq") else 4 if features.get("avx2") else 0
    return Target(_llvm().get_host_cpu_name(), features.flatten(), lanes)


@cache
def _library(name: str | None) -> ctypes.CDLL | None:
    with suppress(OSError):
        return ctypes.CDLL(name)
    return None


def _address(library: str | None, name: str) -> int | None:
    function = getattr(_library(library), name, None)
    return ctypes.cast(function, ctypes.c_void_p).value if function else None


def scalar_function(name: str) -> int | None:
    """The address of a function of C's maths library."""
    return _address("ucrtbase" if os.name == "nt" else None, name)


def vector_function(name: str, arity: int) -> int | None:
    """The address of its twin on `target().vector_maths` lanes."""
    lanes = target().vector_maths
    kind = {4: "d", 8: "e"}.get(lanes)
    return _address("libmvec.so.1", f"_ZGV{kind}N{lanes}{'v' * arity}_{name}") if kind else None


class Compiled:
    """The function `@entry` of a module of LLVM text. Its memory is freed with this object."""

    def __init__(self, text: str, arguments: str, addresses: Mapping[str, int]) -> None:
        """`arguments` has a p for each pointer and an i for each integer."""
        llvm = _llvm()
        for name, address in addresses.items():
            llvm.add_symbol(name, address)
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=target().cpu, features=target().features, opt=1, jit=True
        )
        # A context of its own, since constants are never freed from the shared one.
        context = llvm.create_context()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text, context), machine)
        engine.finalize_object()
        weakref.finalize(self, _close, engine, context).atexit = False
        types = [ctypes.c_void_p if kind == "p" else ctypes.c_int64 for kind in arguments]
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *types)
        self.address: int = engine.get_function_address("entry")
        self._entry = signature(self.address)

    def __call__(self, *arguments: int) -> int:
        return int(self._entry(*arguments))


def _close(engine: Any, context: Any) -> None:
    engine.close()  # before the context that it lives in
    context.close()
