"""A fixed-width vector type for Numba, so that a kernel can keep its running values in registers.

LLVM splits each vector over the registers that the machine has. Nothing here checks bounds.
"""

from functools import partial
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

CPU_FEATURES = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()  # type: ignore[attr-defined]
AVX512 = "+avx512f" in CPU_FEATURES
REGISTER_LANES = 16 if AVX512 else 8  # of float32
_I32 = ir.IntType(32)

intrinsic: Any = numba.extending.intrinsic  # its callers leave out the first argument, which mypy cannot know


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        super().__init__(f"Vector({dtype}, {lanes})")
        self.dtype, self.lanes = dtype, lanes


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, lanes)(None))


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.VectorType(_I32, lanes)([_I32(lane) for lane in range(lanes)])
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(count, _I32), lanes))


def row_pointer(builder: Any, vector: Any, start: Any, step: Any, number: int) -> Any:
    """The `vector` that lies `number` steps past `start`."""
    return builder.bitcast(builder.gep(start, [builder.mul(step, step.type(number))]), vector.as_pointer())


def call_llvm(builder: Any, name: str, kind: Vector, returns: Any, *args: Any) -> Any:
    element = f"{'f' if isinstance(kind.dtype, types.Float) else 'i'}{kind.dtype.bitwidth}"
    name = f"llvm.{name}.v{kind.lanes}{element}{'.p0' if 'masked' in name else ''}"
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` elements into an array's memory, or past another pointer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(base)(context, builder, args[0]).data if isinstance(base, types.Array) else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(base.dtype)(base, types.intp), build


@intrinsic
def aligned(_: Any, array: Any) -> Any:
    """A pointer to the first cache line that starts in `array`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, word = context.make_array(array)(context, builder, args[0]).data, ir.IntType(64)
        return builder.inttoptr(
            builder.and_(builder.add(builder.ptrtoint(start, word), word(63)), word(-64)), start.type
        )

    return types.CPointer(array.dtype)(array), build


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, lanes: Any, count: Any) -> Any:
    """A vector of `lanes` (a constant), which reads at most `count` elements and has zeros after them."""
    kind = Vector(pointer.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        source, result = builder.bitcast(args[0], vector.as_pointer()), cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", args[2], args[1]), likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(source, align=1), result)
            with part:
                mask = first_lanes(builder, args[2], kind.lanes)
                builder.store(
                    call_llvm(builder, "masked.load", kind, vector, source, _I32(1), mask, vector(None)), result
                )
        return builder.load(result)

    return kind(pointer, lanes, types.intp), build


@intrinsic
def store(_: Any, pointer: Any, vector: Any, count: Any) -> Any:
    """Write at most `count` lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = builder.bitcast(args[0], args[1].type.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", args[2], args[2].type(vector.lanes)), True) as (whole, part):
            with whole:
                builder.store(args[1], target, align=1)
            with part:
                mask = first_lanes(builder, args[2], vector.lanes)
                call_llvm(builder, "masked.store", vector, ir.VoidType(), args[1], target, _I32(1), mask)

    return types.none(pointer, vector, types.intp), build


@intrinsic
def multiply_add(_: Any, scalar: Any, vector: Any, total: Any) -> Any:
    """scalar · vector + total."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "fmuladd", vector, args[1].type, _splat(builder, args[0], vector.lanes), *args[1:])

    return vector(vector.dtype, vector, total), build


@intrinsic
def keep_larger(_: Any, best: Any, place: Any, value: Any, code: Any) -> Any:
    """(best, place), with (value, code) in the lanes where `value` is larger or NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wins = builder.or_(builder.fcmp_ordered(">", args[2], args[0]), builder.fcmp_unordered("uno", args[2], args[2]))
        codes = _splat(builder, args[3], best.lanes)
        results = builder.select(wins, args[2], args[0]), builder.select(wins, codes, args[1])
        return context.make_tuple(builder, signature.return_type, results)

    return types.Tuple([best, place])(best, place, value, place.dtype), build


@intrinsic
def add_where(_: Any, total: Any, value: Any, place: Any, code: Any) -> Any:
    """`total`, plus `value` in the lanes where place == code."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.icmp_unsigned("==", args[2], _splat(builder, args[3], total.lanes))
        return builder.select(chosen, builder.fadd(args[0], args[1]), args[0])

    return total(total, value, place, place.dtype), build


@intrinsic
def leak(_: Any, value: Any, place: Any, slope: Any) -> Any:
    """A leaky ReLU of `value`, and `place` with its top bit set in the lanes that leak."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        leaks = builder.fcmp_unordered("<=", args[0], args[0].type(None))
        scaled, marked = builder.fmul(args[0], _splat(builder, args[2], value.lanes)), args[1].type([128] * value.lanes)
        results = builder.select(leaks, scaled, args[0]), builder.select(leaks, builder.or_(args[1], marked), args[1])
        return context.make_tuple(builder, signature.return_type, results)

    return types.Tuple([value, place])(value, place, value.dtype), build


@intrinsic
def leak_gradient(_: Any, grad: Any, place: Any, slope: Any) -> Any:
    """The gradient before `leak`, and `place` as it was then."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        leaks = builder.icmp_signed("<", args[1], args[1].type(None))
        scaled = builder.fmul(args[0], _splat(builder, args[2], grad.lanes))
        results = builder.select(leaks, scaled, args[0]), builder.and_(args[1], args[1].type([127] * grad.lanes))
        return context.make_tuple(builder, signature.return_type, results)

    return types.Tuple([grad, place])(grad, place, grad.dtype), build


@intrinsic
def transpose(_: Any, source: Any, source_row: Any, target: Any, target_row: Any) -> Any:
    """Copy a square of REGISTER_LANES rows, transposed, by interleaving its halves again and again."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        n, half = REGISTER_LANES, REGISTER_LANES // 2
        vector = ir.VectorType(context.get_value_type(source.dtype), n)
        row = partial(row_pointer, builder, vector)
        rows = [builder.load(row(args[0], args[1], i), align=1) for i in range(n)]
        zips = [ir.VectorType(_I32, n)([start + i // 2 + i % 2 * n for i in range(n)]) for start in (0, half)]
        for _ in range(half.bit_length()):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in zips]
        for i in range(n):
            builder.store(rows[i], row(args[2], args[3], i), align=1)

    return types.none(source, types.intp, target, types.intp), build


@intrinsic
def select(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` on scalars, without a branch to mispredict."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(yes, types.Float):
            return builder.select(*args)
        bits = ir.IntType(yes.bitwidth)  # x86 has no conditional move for floats
        mask, a, b = builder.sext(args[0], bits), builder.bitcast(args[1], bits), builder.bitcast(args[2], bits)
        return builder.bitcast(builder.xor(b, builder.and_(mask, builder.xor(a, b))), args[1].type)

    return yes(types.boolean, yes, yes), build
