"""Sixteen float32 as one value in a kernel, which LLVM keeps in vector registers of whatever width."""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core.datamodel import models, register_default
from numba.extending import intrinsic, overload

WIDTH = 16

_instruction = cast(Callable[[Any], Callable[..., Any]], intrinsic)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Lanes(types.Type):
    """numba's type for such a value."""


@register_default(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes("Lanes")


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    item = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(item, _VECTOR.as_pointer())


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@_instruction
def load(_context: Any, array: Any, index: Any) -> Any:
    """Return the values of a contiguous array from a flat index on."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *arguments), align=4)

    return _LANES(array, types.int64), emit


@_instruction
def store(_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write to a contiguous array from a flat index on."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.int64, _LANES), emit


@_instruction
def spread(_context: Any, number: Any) -> Any:
    """Return a number in every lane."""
    return _LANES(types.float32), lambda _context, builder, _signature, arguments: _spread(
        builder, *arguments
    )


def _define(operation: Callable[[Any, Any], Any], name: str) -> None:
    """Give lanes an operator. Its left side may also be a number."""

    @_instruction
    def combined(_context: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, name)(*arguments, flags=["contract"])  # Allows a fused multiply-add.

        return _LANES(_LANES, _LANES), emit

    @overload(operation, jit_options={"forceinline": True}, strict=False)
    def for_lanes(left: Any, right: Any) -> Any:
        if right != _LANES:
            return None
        return (
            (lambda left, right: combined(left, right))
            if left == _LANES
            else (lambda left, right: combined(spread(left), right))
        )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
