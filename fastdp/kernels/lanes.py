"""Instructions that Numba does not reach: several floats at a time, bit scans and prefetching.

LLVM lowers them to whatever the processor has. Only compiled code can call these functions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 4
MATCHED = 16


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"fastdp.Lanes{count}")
        self.vector = ir.VectorType(ir.DoubleType(), count)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


_lanes, _pair = _Lanes(LANES), _Lanes(2)
_VECTOR = _lanes.vector


def _instruction(meaning: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic, or under `NUMBA_DISABLE_JIT` its `meaning`, with small arrays for vectors."""
    return (lambda _: meaning) if config.DISABLE_JIT else intrinsic


def _address(context: Any, builder: Any, array: Any, args: Any, kind: Any) -> Any:
    """Of item `args[1]` of the array `args[0]`, as a pointer to `kind`."""
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _shuffled(builder: Any, vector: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(vector, vector, mask)


def _spread(builder: Any, number: Any, kind: Any = _VECTOR) -> Any:
    first = builder.insert_element(ir.Constant(kind, ir.Undefined), number, ir.IntType(32)(0))
    return _shuffled(builder, first, [0] * kind.count)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fused(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _loading(kind: _Lanes, array: Any) -> tuple:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, kind.vector), align=8)

    return kind(array, types.uint64), emit


@_instruction(lambda array, start: array.flat[start : start + LANES])
def load(_: Any, array: Any, start: Any) -> tuple:
    """`array[start : start + LANES]`, unchecked, of a contiguous float64 array."""
    return _loading(_lanes, array)


@_instruction(lambda array, start: array.flat[start : start + 2])
def load_pair(_: Any, array: Any, start: Any) -> tuple:
    """As `load`, for two lanes."""
    return _loading(_pair, array)


@_instruction(lambda first, second: np.array([first, second], float))
def pair(_: Any, first: Any, second: Any) -> tuple:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        both = _spread(builder, args[0], _pair.vector)
        return builder.insert_element(both, args[1], ir.IntType(32)(1))

    return _pair(types.float64, types.float64), emit


@_instruction(lambda vector, place: vector[place])
def lane(_: Any, vector: Any, place: Any) -> tuple:
    return types.float64(vector, types.int32), lambda _, builder, __, args: builder.extract_element(
        *args
    )


@_instruction(lambda left, right: np.where(left > right, left, right))
def larger(_: Any, left: Any, right: Any) -> tuple:
    """Lane by lane, `left` if it is greater, and otherwise `right`."""
    return left(left, right), lambda _, builder, __, args: _larger(builder, *args)


@_instruction(lambda left, right: np.where(left < right, left, right))
def smaller(_: Any, left: Any, right: Any) -> tuple:
    """Lane by lane, `left` if it is less, and otherwise `right`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return left(left, right), emit


@_instruction(lambda array, start: array[start : start + LANES].astype(float))
def load_bytes(_: Any, array: Any, start: Any) -> tuple:
    """As `load`, from an array of uint8."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args, ir.VectorType(ir.IntType(8), LANES))
        return builder.uitofp(builder.load(address, align=1), _VECTOR)

    return _lanes(array, types.uint64), emit


@_instruction(lambda left, right, yes, no: np.where(left > right, yes, no))
def where_greater(_: Any, left: Any, right: Any, yes: Any, no: Any) -> tuple:
    """Lane by lane, `yes` if `left` > `right`, else `no`. `pick` may branch for a lone float."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return left(left, left, left, left), emit


@_instruction(lambda array, start, vector: array.put(range(start, start + len(vector)), vector))
def store(_: Any, array: Any, start: Any, vector: Any) -> tuple:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, args, vector.vector), align=8)
        return context.get_dummy_value()

    return types.void(array, types.uint64, vector), emit


@_instruction(lambda array, start, vector: array.put(range(start, start + LANES), vector))
def store_bytes(_: Any, array: Any, start: Any, vector: Any) -> tuple:
    """The inverse of `load_bytes`, rounding down numbers from 0 to 255."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), LANES)
        address = _address(context, builder, array, args, kind)
        builder.store(builder.fptoui(args[2], kind), address, align=1)
        return context.get_dummy_value()

    return types.void(array, types.uint64, _lanes), emit


@_instruction(lambda number: np.full(LANES, number, float))
def spread(_: Any, number: Any) -> tuple:
    """`number` in every lane."""
    return _lanes(types.float64), lambda context, builder, _, args: _spread(builder, args[0])


@_instruction(lambda total, vector, scale: total + vector * scale)
def add_scaled(_: Any, total: Any, vector: Any, scale: Any) -> tuple:
    """total + vector · scale."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fused(builder, args[0], args[1], _spread(builder, args[2], total.vector))

    return total(total, total, types.float64), emit


@_instruction(lambda total, left, right: total + left * right)
def add_product(_: Any, total: Any, left: Any, right: Any) -> tuple:
    return total(total, total, total), lambda _, builder, __, args: _fused(builder, *args)


@_instruction(lambda vector: vector)
def fenced(_: Any, vector: Any) -> tuple:
    """`vector`, hidden from LLVM, which would redo sums of equal lanes one number at a time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.arithmetic.fence.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _lanes(_lanes), emit


@_instruction(np.subtract)
def minus(_: Any, left: Any, right: Any) -> tuple:
    return left(left, right), lambda _, builder, __, args: builder.fsub(*args, flags=["contract"])


@_instruction(np.multiply)
def times(_: Any, left: Any, right: Any) -> tuple:
    return left(left, right), lambda _, builder, __, args: builder.fmul(*args, flags=["contract"])


@_instruction(lambda tested, vector: np.where(tested == tested, vector, 0.0))
def unless_nan(_: Any, tested: Any, vector: Any) -> tuple:
    """`vector`, but 0 in the lanes where `tested` is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers = builder.fcmp_ordered("ord", args[0], args[0])
        return builder.select(numbers, args[1], ir.Constant(_VECTOR, [0.0] * LANES))

    return _lanes(_lanes, _lanes), emit


@_instruction(np.fmax.reduce)
def largest(_: Any, vector: Any) -> tuple:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        best = args[0]
        for picks in ([2, 3, 0, 1], [1, 0, 3, 2]):
            best = _larger(builder, best, _shuffled(builder, best, picks))
        return builder.extract_element(best, ir.IntType(32)(0))

    return types.float64(_lanes), emit


@_instruction(lambda top, bottom: np.where(bottom > 0, top / bottom, -np.inf))
def ratios(_: Any, top: Any, bottom: Any) -> tuple:
    """top / bottom, or −inf where bottom is not positive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        positive = builder.fcmp_ordered(">", args[1], ir.Constant(_VECTOR, [0.0] * LANES))
        nothing = ir.Constant(_VECTOR, [float("-inf")] * LANES)
        return builder.select(positive, builder.fdiv(*args), nothing)

    return _lanes(_lanes, _lanes), emit


@_instruction(lambda bits: np.uint64(np.bitwise_count(~bits & (bits - 1))))
def lowest_bit(_: Any, bits: Any) -> tuple:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), emit


@_instruction(lambda bits: np.uint64(np.bitwise_count(bits)))
def count_bits(_: Any, bits: Any) -> tuple:
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@_instruction(lambda left, right: np.uint64((left > right) @ 2 ** np.arange(LANES)))
def exceeding(_: Any, left: Any, right: Any) -> tuple:
    """A bit for each lane in which `left` is greater."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered(">", *args)
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(_lanes, _lanes), emit


@_instruction(lambda mask, start: np.packbits(mask[start:][:64], None, "little").view("<u8")[0])
def packed(_: Any, mask: Any, start: Any) -> tuple:
    """`mask[start : start + 64]`, unchecked, as bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), 64)
        flags = builder.load(_address(context, builder, mask, args, kind), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", flags, kind(None)), ir.IntType(64))

    return types.uint64(mask, types.uint64), emit


@_instruction(lambda array, index: None)
def prefetch(_: Any, array: Any, index: Any) -> tuple:
    """Start to bring `array[index]` into the cache. An index out of range is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args, ir.IntType(8))
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(array, types.uint64), emit


@_instruction(lambda index: index + np.uint64(1))
def successor(_: Any, index: Any) -> tuple:
    """`index` + 1, hidden from LLVM, which would otherwise unroll a loop of two or three turns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, after = args[0].type, builder.add(args[0], args[0].type(1))
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [after], side_effect=False)

    return types.uint64(types.uint64), emit


@_instruction(
    lambda array, start, item: np.uint64(
        (array[start:][:MATCHED] == item) @ 2 ** np.arange(MATCHED)
    )
)
def matches(_: Any, array: Any, start: Any, item: Any) -> tuple:
    """A bit for each of `array[start : start + MATCHED]`, unchecked, that is the uint32 `item`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.IntType(32), MATCHED)
        items = builder.load(_address(context, builder, array, args, kind), align=4)
        equal = builder.icmp_unsigned("==", items, _spread(builder, args[2], kind))
        return builder.zext(builder.bitcast(equal, ir.IntType(MATCHED)), ir.IntType(64))

    return types.uint64(array, types.uint64, types.uint32), emit


@_instruction(lambda condition, yes, no: yes if condition else no)
def pick(_: Any, condition: Any, yes: Any, no: Any) -> tuple:
    """`yes if condition else no`, without a branch to mispredict."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return yes(types.boolean, yes, yes), emit


@_instruction(
    lambda array, start, limit: np.uint64(
        np.packbits(~(array[start:][:8] < limit), None, "little")[0]
    )
)
def not_below(_: Any, array: Any, start: Any, limit: Any) -> tuple:
    """A bit for each of `array[start : start + 8]`, unchecked, that is not less than `limit`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.DoubleType(), 8)
        numbers = builder.load(_address(context, builder, array, args, kind), align=8)
        flags = builder.fcmp_unordered(">=", numbers, _spread(builder, args[2], kind))
        return builder.zext(builder.bitcast(flags, ir.IntType(8)), ir.IntType(64))

    return types.uint64(array, types.uint64, types.float64), emit


@_instruction(lambda total, term: total + term)
def add_freely(_: Any, total: Any, term: Any) -> tuple:
    """total + term, in a loop that may add its terms in any fixed order, and so in vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=["reassoc"])

    return types.float64(types.float64, types.float64), emit
