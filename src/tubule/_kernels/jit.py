"""The decorators that compile kernels, with a disk cache that cannot go stale."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_njit = partial(cast(Any, numba.njit), error_model="numpy", no_cfunc_wrapper=True)
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from tubule\.([\w.]+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile `function` on first use and keep the machine code on disk."""
    # numba watches only the function's own file, but names the cache entry after the function.
    function.__qualname__ += "_" + source_digest(Path(function.__code__.co_filename))
    compiled = _njit(nogil=True)(function)
    with suppress(RuntimeError):  # No writable folder: compile in each process instead.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def routine(function: Function, *, inline: bool = False) -> Function:
    """Compile a function that only kernels call. It must not allocate or return an array."""
    # Without reference counts, passing an array costs no atomic operation.
    return cast(Function, _njit(forceinline=inline, no_cpython_wrapper=True, _nrt=False)(function))


def helper(function: Function) -> Function:
    """Compile a `routine` that is small enough to inline."""
    return routine(function, inline=True)


def vectorised(function: Function) -> Function:
    """Compile a `helper` whose sums may be taken in any order. NaN and infinity keep their meaning."""
    return cast(Function, _njit(fastmath={"reassoc", "contract"}, forceinline=True, _nrt=False)(function))


class _Cache(FunctionCache):
    """numba's disk cache, without first importing its compiler's library: a third of a short command."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@cache
def source_digest(path: Path) -> str:
    """Hash a file together with the modules of Tubule that it imports from, in whichever folder."""
    source = path.read_bytes()
    modules = (_PACKAGE.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(source))
    imported = [source_digest(module.with_suffix(".py")) for module in modules]
    return hashlib.sha256(source + "".join(imported).encode()).hexdigest()[:12]


class _CompileNotice(event.Listener):
    """Explain the wait, once in a process."""

    told = False

    def on_start(self, event: Any) -> None:
        if not self.told and event.data["dispatcher"].py_func.__module__.startswith("tubule."):
            self.told = True
            logging.getLogger("tubule").info("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
