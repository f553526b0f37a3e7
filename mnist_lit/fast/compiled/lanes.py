"""Sixteen floats as one Numba value, and memory by its address in bytes.

Numba does not keep a tile of sums in vector registers by itself. LLVM splits a vector that it is
given over whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS, _BITS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
_CONTRACT = ["contract"]  # A product and a sum may become one instruction.


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)  # type: ignore[no-untyped-call]


lanes, word, real = _Lanes(), types.int64, types.float32


def _instruction(result: Any, *kinds: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a Numba function of one that emits LLVM code from a builder and the arguments."""

    def wrap(emit: Callable[..., Any]) -> Any:
        typed = result(*kinds), lambda _context, builder, _signature, args: emit(builder, *args)
        by_count: list[Any] = [
            lambda _: typed,
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        ]
        return intrinsic(by_count[len(kinds)])

    return wrap


def _at(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, kind, name), args, fastmath=flags)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(
        ir.Constant(ir.VectorType(value.type, LANES), None), value, _I32(0)
    )
    return builder.shuffle_vector(first, first, ir.Constant(_BITS, None))


# Memory.


def reader(dtype: str, count: int) -> Any:
    """A function that reads one number of `dtype`, or sixteen, as floats."""
    one = ir.FloatType() if dtype == "float32" else ir.IntType(getattr(types, dtype).bitwidth)
    stored, wanted = (one, ir.FloatType()) if count == 1 else (ir.VectorType(one, LANES), _FLOATS)

    def emit(builder: Any, address: Any) -> Any:
        value = builder.load(_at(builder, address, stored), align=1)
        convert = builder.uitofp if dtype.startswith("u") else builder.sitofp
        return value if dtype == "float32" else convert(value, wanted)

    return _instruction(real if count == 1 else lanes, word)(emit)


load, load_one = reader("float32", LANES), reader("float32", 1)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, _at(builder, address, value.type), align=1)


store = _instruction(types.void, word, lanes)(_store)
store_one = _instruction(types.void, word, real)(_store)
store_16_bits = _instruction(types.void, word, types.uint16)(_store)
load_word = _instruction(word, word)(lambda b, address: b.load(_at(b, address, _I64)))
load_32_bits = _instruction(word, word)(
    lambda b, address: b.zext(b.load(_at(b, address, _I32)), _I64)
)


@_instruction(types.void, word)
def prefetch(builder: Any, address: Any) -> None:
    _call(
        builder,
        "llvm.prefetch.p0",
        ir.VoidType(),
        _at(builder, address, _I32),
        _I32(0),
        _I32(2),
        _I32(1),
    )


@_instruction(types.void, word, word, word, word)
def transpose_block(
    builder: Any, target: Any, target_row: Any, source: Any, source_row: Any
) -> None:
    """16 × 16 floats. Four rounds of interleaving rows n and n + 8 make a transposition."""
    places = [builder.add(source, builder.mul(source_row, _I64(n))) for n in range(LANES)]
    rows = [builder.load(_at(builder, place, _FLOATS), align=4) for place in places]
    halves = [
        ir.Constant(_BITS, [start + n // 2 + n % 2 * LANES for n in range(LANES)])
        for start in (0, 8)
    ]
    for _ in range(4):
        rows = [
            builder.shuffle_vector(rows[n], rows[n + 8], half) for n in range(8) for half in halves
        ]
    for n, row in enumerate(rows):
        _store(builder, builder.add(target, builder.mul(target_row, _I64(n))), row)


# Arithmetic. A truth value is 1 or 0.

spread = _instruction(lanes, real)(_spread)
lane_numbers = _instruction(lanes)(lambda _: ir.Constant(_FLOATS, list(map(float, range(LANES)))))
sqrt = _instruction(lanes, lanes)(lambda b, x: _call(b, "llvm.sqrt.v16f32", _FLOATS, x))
magnitude = _instruction(lanes, lanes)(lambda b, x: _call(b, "llvm.fabs.v16f32", _FLOATS, x))


@_instruction(lanes, lanes, lanes, lanes)
def where(builder: Any, truth: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", truth, ir.Constant(_FLOATS, None)), yes, no)


@_instruction(lanes, lanes, word)
def rotated(builder: Any, x: Any, distance: Any) -> Any:
    """Each lane takes the value of the one `distance` further on."""
    result = x
    for n in range(LANES):
        source = builder.and_(builder.add(distance, _I64(n)), _I64(LANES - 1))
        result = builder.insert_element(result, builder.extract_element(x, source), _I32(n))
    return result


def _define(symbol: Any, emit: Callable[..., Any]) -> None:
    function = _instruction(lanes, lanes, lanes)(emit)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba wants it just like the lambdas.
        if a == lanes and b == lanes:
            return lambda a, b: function(a, b)
        return (lambda a, b: function(a, spread(b))) if a == lanes else None


for _name, _method in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define(
        getattr(operator, _name), lambda b, x, y, m=_method: getattr(b, m)(x, y, flags=_CONTRACT)
    )
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _define(
        getattr(operator, _name),
        lambda b, x, y, s=_sign: b.select(
            b.fcmp_ordered(s, x, y), ir.Constant(_FLOATS, 1.0), ir.Constant(_FLOATS, None)
        ),
    )


@_instruction(lanes, lanes)
def from_bits(builder: Any, x: Any) -> Any:
    """The floats whose 32 bits are the whole numbers `x`."""
    return builder.bitcast(builder.fptosi(x, _BITS), _FLOATS)


@_instruction(lanes, lanes)
def exponent(builder: Any, x: Any) -> Any:
    """The power of two in a positive float."""
    biased = builder.lshr(builder.bitcast(x, _BITS), ir.Constant(_BITS, 23))
    return builder.sitofp(builder.sub(biased, ir.Constant(_BITS, 127)), _FLOATS)


# Bits.


@_instruction(word, lanes, lanes)
def differences(builder: Any, x: Any, y: Any) -> Any:
    """One bit a lane."""
    return builder.zext(
        builder.bitcast(builder.fcmp_unordered("!=", x, y), ir.IntType(LANES)), _I64
    )


@_instruction(lanes, lanes, word, word)
def with_bit(builder: Any, flags: Any, chosen: Any, bit: Any) -> Any:
    """Set a bit in the lanes of `flags` that `chosen` marks."""
    marks = builder.bitcast(
        builder.trunc(chosen, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES)
    )
    one = _spread(builder, builder.shl(_I32(1), builder.trunc(bit, _I32)))
    added = builder.and_(builder.sext(marks, _BITS), one)
    return builder.bitcast(builder.or_(builder.bitcast(flags, _BITS), added), _FLOATS)


lowest_bit = _instruction(word, word)(lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))

# Threads, and calls by address.

peek = _instruction(word, word)(
    lambda b, address: b.load_atomic(_at(b, address, _I64), "acquire", 8)
)


@_instruction(types.void, word, word)
def publish(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, _at(builder, address, _I64), "release", 8)


@_instruction(types.boolean, word, word)
def claim(builder: Any, address: Any, count: Any) -> Any:
    """Raise a counter from `count` by one. Of threads that try together, one succeeds."""
    swap = builder.cmpxchg(
        _at(builder, address, _I64), count, builder.add(count, _I64(1)), "acq_rel", "acquire"
    )
    return builder.extract_value(swap, 1)


@_instruction(types.void, word, word, word)
def call(builder: Any, function: Any, first: Any, second: Any) -> None:
    builder.call(
        _at(builder, function, ir.FunctionType(ir.VoidType(), [_I64, _I64])), [first, second]
    )
