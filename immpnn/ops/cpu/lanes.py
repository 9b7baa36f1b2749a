"""A vector of 16 float32 values as a numba type, so that kernels keep their sums in registers.

Left alone, LLVM vectorises a loop over channels well only at widths that are multiples of 32. Here
a kernel walks the channels `WIDTH` at a time; loads and stores past the end of a row are masked,
so any width works. LLVM maps the type onto whatever registers the machine has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))

FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)
_BITS = ir.IntType(WIDTH)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


lanes = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, FLOATS)


def repeat(builder: Any, scalar: Any, count: int = WIDTH) -> Any:
    empty = ir.VectorType(scalar.type, count)(None)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, count)(None))


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == lanes:
        return value
    return repeat(builder, context.cast(builder, value, kind, types.float32))


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def locate(context: Any, builder: Any, kind: Any, args: Any) -> tuple[Any, Any]:
    """The address of `array[row, column]`, and how many entries the row has from there on."""
    array = context.make_array(kind)(context, builder, args[0])
    address = cgutils.get_item_pointer(context, builder, kind, array, args[1:3])
    return address, builder.sub(builder.extract_value(array.shape, 1), args[2])


def first_lanes(builder: Any, count: Any) -> Any:
    limit = repeat(builder, builder.trunc(count, cgutils.int32_t))
    return builder.icmp_signed("<", _INTS(list(range(WIDTH))), limit)


def _store_first(builder: Any, value: Any, address: Any, count: Any) -> None:
    """Without AVX-512 in pieces of 8, 4, 2 and 1 lanes: AMD's masked store is slower there."""
    if AVX512:
        masked = value, address, cgutils.int32_t(4), first_lanes(builder, count)
        call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *masked)
        return
    for size in 8, 4, 2, 1:
        wanted = builder.trunc(
            builder.lshr(count, count.type(size.bit_length() - 1)), ir.IntType(1)
        )
        low, high = (
            ir.VectorType(cgutils.int32_t, size)(list(range(k, k + size))) for k in (0, size)
        )
        piece, rest = (builder.shuffle_vector(value, value, half) for half in (low, high))
        address = builder.bitcast(address, piece.type.as_pointer())
        with builder.if_then(wanted):
            builder.store(piece, address, align=4)
        address = builder.gep(address, [builder.zext(wanted, cgutils.int32_t)])
        value = builder.select(wanted, rest, piece)


@intrinsic
def load(typer: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + WIDTH]`, with zeros past the end of the row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, left = locate(context, builder, array, args)
        address = builder.bitcast(address, FLOATS.as_pointer())
        out = cgutils.alloca_once(builder, FLOATS)
        with builder.if_else(builder.icmp_signed(">=", left, left.type(WIDTH))) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4, typ=FLOATS), out)
            with part:
                masked = address, cgutils.int32_t(4), first_lanes(builder, left), FLOATS(None)
                builder.store(call(builder, "llvm.masked.load.v16f32.p0", FLOATS, *masked), out)
        return builder.load(out)

    return lanes(array, types.intp, types.intp), emit


@intrinsic
def store(typer: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """`array[row, column : column + WIDTH] = value`, as far as the row goes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, left = locate(context, builder, array, args)
        address = builder.bitcast(address, FLOATS.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", left, left.type(WIDTH))) as (whole, part):
            with whole:
                builder.store(args[3], address, align=4)
            with part:
                _store_first(builder, args[3], address, left)

    return types.void(array, types.intp, types.intp, lanes), emit


@intrinsic
def peek(typer: Any, array: Any, row: Any, column: Any) -> Any:
    """`load` with no mask: past the end of the row, lanes hold what follows it in memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(locate(context, builder, array, args)[0], FLOATS.as_pointer())
        return builder.load(address, align=4, typ=FLOATS)

    return lanes(array, types.intp, types.intp), emit


@intrinsic
def poke(typer: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """`store` with no mask: it overwrites what follows the row in memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(locate(context, builder, array, args)[0], FLOATS.as_pointer())
        builder.store(args[3], address, align=4)

    return types.void(array, types.intp, types.intp, lanes), emit


@intrinsic
def at(typer: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]`, without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(locate(context, builder, array, args)[0])

    return array.dtype(array, types.intp, types.intp), emit


@intrinsic
def prefetch(typer: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to bring `array[row, column]` into the cache. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(locate(context, builder, array, args)[0], cgutils.voidptr_t)
        for_reading, in_all_caches, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, in_all_caches, data)

    return types.void(array, types.intp, types.intp), emit


@intrinsic
def spread(typer: Any, value: Any) -> Any:
    """A number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_lanes(context, builder, value, args[0])

    return lanes(value), emit


@intrinsic
def positive(typer: Any, value: Any) -> Any:
    """One bit per lane: whether ReLU lets it through. NaN passes, as in torch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered(">", args[0], FLOATS(None)), _BITS)

    return types.uint16(lanes), emit


@intrinsic
def keep(typer: Any, value: Any, bits: Any) -> Any:
    """The lanes whose bit is set, and zeros for the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.bitcast(args[1], _FLAGS), args[0], FLOATS(None))

    return lanes(lanes, types.uint16), emit


@intrinsic
def survivors(typer: Any, key: Any, threshold: Any) -> Any:
    """One bit per lane, clear with probability `threshold` / 2^16.

    It hashes the eight integers from `key` on, and gives each lane half of one result.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(cgutils.int32_t, WIDTH // 2)
        state = builder.add(repeat(builder, args[0], words.count), words(list(range(words.count))))
        for factor, shift in (0x9E3779B1, 16), (0x7FEB352D, 15), (0x846CA68B, 16):
            state = builder.mul(state, words([factor] * words.count))
            state = builder.xor(state, builder.lshr(state, words([shift] * words.count)))
        halves = builder.bitcast(state, ir.VectorType(_BITS, WIDTH))
        return builder.bitcast(builder.icmp_unsigned(">=", halves, repeat(builder, args[1])), _BITS)

    return types.uint16(types.uint32, types.uint16), emit


@intrinsic
def equal(typer: Any, left: Any, right: Any) -> Any:
    """One bit per lane: whether the two agree."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("==", *args), _BITS)

    return types.uint16(lanes, lanes), emit


@intrinsic
def maximum(typer: Any, left: Any, right: Any) -> Any:
    """The higher of each pair of lanes, or NaN if either is."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, "llvm.maximum.v16f32", FLOATS, *args)

    return lanes(lanes, lanes), emit


@intrinsic
def lane_sum(typer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for step in 8, 4, 2, 1:
            swap = _INTS([lane ^ step for lane in range(WIDTH)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, swap))
        return builder.extract_element(total, cgutils.int32_t(0))

    return types.float32(lanes), emit


@intrinsic
def exp(typer: Any, value: Any) -> Any:
    """e^x as 2^n e^r with |r| < 0.35, to float32's precision. x is clipped to ±60."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def each(number: float) -> Any:
            return FLOATS([number] * WIDTH)

        def times_plus(a: Any, b: Any, c: Any) -> Any:
            return call(builder, "llvm.fmuladd.v16f32", FLOATS, a, b, c)

        x = args[0]
        for beyond, bound in (">", each(60)), ("<", each(-60)):
            x = builder.select(builder.fcmp_ordered(beyond, x, bound), bound, x)
        rounder = each(1.5 * 2**23)  # adding it leaves the nearest integer in the lowest bits
        shifted = times_plus(x, each(1 / math.log(2)), rounder)
        r = times_plus(builder.fsub(shifted, rounder), each(-math.log(2)), x)
        series = each(1 / math.factorial(6))
        for power in reversed(range(6)):
            series = times_plus(series, r, each(1 / math.factorial(power)))
        exponent = builder.add(builder.bitcast(shifted, _INTS), _INTS([127] * WIDTH))
        two_to_n = builder.bitcast(builder.shl(exponent, _INTS([23] * WIDTH)), FLOATS)
        return builder.fmul(series, two_to_n)

    return lanes(lanes), emit


def _arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    """Define `operators` between two vectors, and between a vector and a number."""

    @intrinsic
    def apply(typer: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = (_as_lanes(context, builder, *pair) for pair in zip(signature.args, args))
            return getattr(builder, instruction)(a, b, flags=["contract"])  # allows fused a*b + c

        return lanes(left, right), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares it with the lambda
        return (lambda left, right: apply(left, right)) if lanes in (left, right) else None

    for symbol in operators:
        overload(symbol)(choose)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul)
_arithmetic("fdiv", operator.truediv)
