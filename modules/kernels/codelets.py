"""Small constant matrices as machine code, with no work for their zeros and no multiplication for their ones.

LLVM builds one in milliseconds, and a kernel calls it by its address. So Numba compiles each kernel only once.
"""

from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from modules.kernels.simd import CPU_FEATURES, REGISTER_LANES, Vector, call_llvm, first_lanes, intrinsic, row_pointer

ACCUMULATORS = 12
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _signature(element: Any) -> ir.FunctionType:
    return ir.FunctionType(ir.VoidType(), [element.as_pointer(), _I64, _I64] * 2 + [_I64] * 2)


@intrinsic
def apply(
    _: Any, address: Any, x: Any, x_step: Any, x_jump: Any, y: Any, y_step: Any, y_jump: Any, repeats: Any, length: Any
) -> Any:
    """y[r·y_jump + a·y_step + c] = Σ matrix[a, i] · x[r·x_jump + i·x_step + c], for r < repeats and c < length."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.call(builder.inttoptr(args[0], _signature(context.get_value_type(x.dtype)).as_pointer()), args[1:])

    return types.none(types.int64, x, types.int64, types.int64, y, *[types.int64] * 4), build


def _combine(builder: Any, matrix: np.ndarray, adds: int, kind: Vector, sides: Any, mask: Any) -> None:
    """One vector of each of y's rows, from one vector of each of x's."""
    (x, x_step), (y, y_step) = sides
    vector = ir.VectorType(ir.FloatType() if matrix.dtype == np.float32 else ir.DoubleType(), kind.lanes)
    row = partial(row_pointer, builder, vector)

    def load(pointer: Any) -> Any:
        if mask is None:
            return builder.load(pointer, align=1)
        return call_llvm(builder, "masked.load", kind, vector, pointer, _I32(1), mask, vector(None))

    for block in np.array_split(np.arange(len(matrix)), -(-len(matrix) // ACCUMULATORS)):
        sums = {a: load(row(y, y_step, a)) if a < adds else None for a in block.tolist()}
        for i in np.flatnonzero(matrix[block].any(axis=0)).tolist():
            value = load(row(x, x_step, i))
            for a, total in sums.items():
                if factor := float(matrix[a, i]):  # LLVM drops a factor of ±1
                    term = builder.fmul(value, vector([factor] * kind.lanes), flags=["contract"])
                    sums[a] = term if total is None else builder.fadd(total, term, flags=["contract"])
        for a, total in sums.items():
            result, target = vector(None) if total is None else total, row(y, y_step, a)
            if mask is None:
                builder.store(result, target, align=1)
            else:
                call_llvm(builder, "masked.store", kind, ir.VoidType(), result, target, _I32(1), mask)


@cache
def _built(entries: bytes, rows: int, single: bool, adds: int, masked: bool) -> tuple[int, Any]:
    matrix, module = np.frombuffer(entries).reshape(rows, -1).astype(np.float32 if single else np.float64), ir.Module()
    function = ir.Function(module, _signature(ir.FloatType() if single else ir.DoubleType()), "codelet")
    builder = ir.IRBuilder(function.append_basic_block())
    kind = Vector(types.float32 if single else types.float64, REGISTER_LANES)
    x, x_step, x_jump, y, y_step, y_jump, repeats, length = function.args
    with (
        cgutils.for_range(builder, repeats, intp=_I64) as repeat,
        cgutils.for_range_slice(builder, _I64(0), length, _I64(kind.lanes), _I64) as (c, _),
    ):
        sides = [
            (builder.gep(start, [builder.add(builder.mul(repeat.index, jump), c)]), step)
            for start, step, jump in ((x, x_step, x_jump), (y, y_step, y_jump))
        ]
        mask = first_lanes(builder, builder.sub(length, c), kind.lanes) if masked else None
        _combine(builder, matrix, adds, kind, sides, mask)
    builder.ret_void()
    machine = binding.Target.from_default_triple().create_target_machine(features=CPU_FEATURES, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine.get_function_address("codelet"), engine  # the code lives as long as its engine


def codelet(matrix: np.ndarray, single: bool, channels: int, adds: int = 0) -> int:
    """The address that `apply` takes, in float32 if `single`. The first `adds` rows add to what y holds.

    Its `length` must be a whole number of vectors if `channels` is.
    """
    return _built(matrix.tobytes(), len(matrix), single, adds, channels % REGISTER_LANES > 0)[0]
