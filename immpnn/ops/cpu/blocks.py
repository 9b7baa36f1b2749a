"""The innermost step of a dense product: a block of sums that stays in registers throughout."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from immpnn.ops.cpu.lanes import AVX512, FLOATS, WIDTH, call, first_lanes, locate, repeat

# AVX-512 has 32 registers of 16 lanes. Other machines have room for a quarter as many sums.
ROWS, VECTORS = 6, 4 if AVX512 else 1
COLUMNS = VECTORS * WIDTH


@intrinsic
def block(typer: Any, out: Any, row: Any, column: Any, a: Any, b: Any, accumulate: Any) -> Any:
    """Write, or add, `ROWS` by `COLUMNS` entries of `a @ b` to the scratch `out`.

    Where fewer rows remain, the last is computed several times over.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        index = args[1].type
        arrays = {"out": (out, args[0]), "a": (a, args[3]), "b": (b, args[4])}

        def extent(name: str, axis: int) -> Any:
            kind, value = arrays[name]
            shape = context.make_array(kind)(context, builder, value).shape
            return builder.extract_value(shape, axis)

        def scalar(name: str, i: Any, j: Any) -> Any:
            return locate(context, builder, arrays[name][0], (arrays[name][1], i, j))[0]

        def vector(name: str, i: Any, number: int) -> Any:
            address = scalar(name, i, builder.add(args[2], index(number * WIDTH)))
            return builder.bitcast(address, FLOATS.as_pointer())

        last, left = builder.sub(extent("out", 0), index(1)), builder.sub(extent("b", 1), args[2])
        rows = [builder.add(args[1], index(r)) for r in range(ROWS)]
        rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in rows]

        def product(vectors: int, ragged: bool) -> None:
            cells = [(r, v) for r in range(ROWS) for v in range(vectors)]
            sums = {cell: cgutils.alloca_once_value(builder, FLOATS(None)) for cell in cells}
            with builder.if_then(args[5]):
                for (r, v), total in sums.items():
                    old = builder.load(vector("out", rows[r], v), align=4, typ=FLOATS)
                    builder.store(old, total)
            mask = first_lanes(builder, builder.sub(left, index((vectors - 1) * WIDTH)))
            with cgutils.for_range(builder, extent("b", 0)) as loop:
                places = [vector("b", loop.index, v) for v in range(vectors)]
                whole = places[:-1] if ragged else places
                values = [builder.load(place, align=4, typ=FLOATS) for place in whole]
                if ragged:
                    masked = places[-1], cgutils.int32_t(4), mask, FLOATS(None)
                    values.append(call(builder, "llvm.masked.load.v16f32.p0", FLOATS, *masked))
                for r, i in enumerate(rows):
                    factor = repeat(builder, builder.load(scalar("a", i, loop.index)))
                    for v, value in enumerate(values):
                        terms = factor, value, builder.load(sums[r, v])
                        total = call(builder, "llvm.fmuladd.v16f32", FLOATS, *terms)
                        builder.store(total, sums[r, v])
            for (r, v), total in sums.items():
                builder.store(builder.load(total), vector("out", rows[r], v), align=4)

        # One loop for each number of vectors, with and without a ragged last one.
        used = builder.select(builder.icmp_signed("<", left, index(COLUMNS)), left, index(COLUMNS))
        for vectors in range(1, VECTORS + 1):
            spare = builder.sub(index(vectors * WIDTH), used)
            with (
                builder.if_then(builder.icmp_unsigned("<", spare, index(WIDTH))),
                builder.if_else(cgutils.is_not_null(builder, spare)) as cases,
            ):
                for case, ragged in zip(cases, (True, False)):
                    with case:
                        product(vectors, ragged)

    return types.void(out, types.intp, types.intp, a, b, types.boolean), emit
