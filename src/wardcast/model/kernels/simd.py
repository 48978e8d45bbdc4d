"""Explicit float32 vectors for numba code.

A vector holds 16, 32 or 64 floats, and LLVM splits it over the registers that the CPU has (AVX-512, AVX2, NEON).
`+ - * /` work between vectors of one width, and between a vector and a number. Nothing checks bounds.

numba's cache does not see edits to this file: delete the kernels' `__pycache__` after changing it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# What the annotations of compiled functions stand for. numba infers the real types.
Vector = Any
Pointer = Any
Array = Any

_FLOAT, _INT, _BYTE = ir.FloatType(), ir.IntType(32), ir.IntType(8)


class VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"float32x{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, registry: Any, vector: VectorType) -> None:
        super().__init__(registry, vector, ir.VectorType(_FLOAT, vector.width))


def _filled(element: ir.Type, width: int, value: float) -> ir.Constant:
    return ir.Constant(ir.VectorType(element, width), [ir.Constant(element, value)] * width)


def _repeat(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> ir.Value:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INT, width), None))


def _as_vector(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any, width: int) -> ir.Value:
    if isinstance(kind, VectorType):
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float32), width)


def _define_arithmetic(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            vectors = {side for side in (left, right) if not isinstance(side, types.Number)}
            return vectors.pop() if len(vectors) == 1 and isinstance(next(iter(vectors)), VectorType) else None

        return result

    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.Number)
    @lower_builtin(function, types.Number, VectorType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        width = signature.return_type.width
        sides = [_as_vector(context, builder, *side, width) for side in zip(args, signature.args, strict=True)]
        # `contract` lets a product and a sum fuse. Nothing may be reordered.
        return getattr(builder, instruction)(*sides, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


@intrinsic
def at(typer: Any, array: Any, *index: Any) -> Any:
    """A pointer to `array[*index]`. Indices left out are 0."""
    packed = types.StarArgTuple.from_types([types.intp] * len(index))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        address = builder.bitcast(fields.data, _BYTE.as_pointer())
        for axis in range(len(index)):
            offset = builder.mul(builder.extract_value(args[1], axis), builder.extract_value(fields.strides, axis))
            address = builder.gep(address, [offset])
        return builder.bitcast(address, fields.data.type)

    return types.CPointer(array.dtype)(array, packed), emit


def _vector_address(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, width: int) -> ir.Value:
    return builder.bitcast(builder.gep(pointer, [offset]), ir.VectorType(_FLOAT, width).as_pointer())


def _loader(width: int) -> Any:
    @intrinsic
    def load(typer: Any, pointer: Any, offset: Any) -> Any:
        """The vector that begins at `pointer[offset]`."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_vector_address(builder, args[0], args[1], width), align=4)

        return VectorType(width)(types.CPointer(types.float32), types.intp), emit

    return load


def _filler(width: int) -> Any:
    @intrinsic
    def full(typer: Any, value: Any) -> Any:
        """A vector with `value` in every element."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _as_vector(context, builder, args[0], value, width)

        return VectorType(width)(value), emit

    return full


load16, load32, load64 = _loader(16), _loader(32), _loader(64)
full16, full32, full64 = _filler(16), _filler(32), _filler(64)


@intrinsic
def store(typer: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` from `pointer[offset]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(builder, args[0], args[1], vector.width), align=4)

    return types.void(types.CPointer(types.float32), types.intp, vector), emit


@intrinsic
def accumulate(typer: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    """Add `vector` to the floats from `pointer[offset]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _vector_address(builder, args[0], args[1], vector.width)
        builder.store(builder.fadd(builder.load(address, align=4), args[2], flags=["contract"]), address, align=4)

    return types.void(types.CPointer(types.float32), types.intp, vector), emit


@intrinsic
def keep_first(typer: Any, vector: Any, count: Any, filler: Any) -> Any:
    """`vector` with `filler` in every element from position `count` on."""
    width = vector.width

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        positions = ir.Constant(ir.VectorType(_INT, width), [_INT(position) for position in range(width)])
        kept = builder.icmp_signed("<", positions, _repeat(builder, args[1], width))
        return builder.select(kept, args[0], _repeat(builder, args[2], width))

    return vector(vector, types.int32, types.float32), emit


def _larger(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def larger(typer: Any, left: Any, right: Any) -> Any:
    """The larger of each pair of elements."""
    return left(left, left), lambda context, builder, signature, args: _larger(builder, *args)


def _reduction(combine: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Any:
    @intrinsic
    def reduce(typer: Any, vector: Any) -> Any:
        """Combine the two halves of `vector` until one float is left: the same order on every CPU."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, width = args[0], vector.width
            while width := width // 2:
                low, high = ([_INT(first + i) for i in range(width)] for first in (0, width))
                halves = [builder.shuffle_vector(value, value, ir.VectorType(_INT, width)(h)) for h in (low, high)]
                value = combine(builder, *halves)
            return builder.extract_element(value, _INT(0))

        return types.float32(vector), emit

    return reduce


total, largest = _reduction(ir.IRBuilder.fadd), _reduction(_larger)


def _emit_exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """exp(x) = 2^n exp(r), with n the integer nearest to x / log 2 and a Taylor series for the remainder r."""
    width = x.type.count

    def constant(value: float) -> ir.Constant:
        return _filled(_FLOAT, width, value)

    def multiply_add(a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    # Both comparisons are false for NaN, which therefore passes through.
    x = _larger(builder, constant(-80), x)
    x = builder.select(builder.fcmp_ordered("<", constant(80), x), constant(80), x)
    # Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits; 127 is the exponent's bias.
    rounder = constant(1.5 * 2**23 + 127)
    shifted = multiply_add(x, constant(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    coarse = 355 / 512  # log 2 in so few bits that its product with n is exact
    r = multiply_add(n, constant(coarse - math.log(2)), multiply_add(n, constant(-coarse), x))
    series = constant(1 / math.factorial(6))
    for power in reversed(range(6)):
        series = multiply_add(series, r, constant(1 / math.factorial(power)))
    exponent = builder.shl(builder.bitcast(shifted, ir.VectorType(_INT, width)), _filled(_INT, width, 23))
    return builder.fmul(series, builder.bitcast(exponent, x.type))


@intrinsic
def exp(typer: Any, vector: Any) -> Any:
    """The exponential, to a relative 3e-7, of elements clamped to [-80, 80]."""
    return vector(vector), lambda context, builder, signature, args: _emit_exp(builder, args[0])


@intrinsic
def sigmoid(typer: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = _filled(_FLOAT, vector.width, 1)
        return builder.fdiv(one, builder.fadd(one, _emit_exp(builder, builder.fneg(args[0]))))

    return vector(vector), emit


@intrinsic
def prefetch(typer: Any, pointer: Any, offset: Any) -> Any:
    """Start to bring `pointer[offset]` into the cache. The address need not be valid."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _INT, _INT, _INT])
        address = builder.bitcast(builder.gep(args[0], [args[1]]), _BYTE.as_pointer())
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(pointer, types.intp), emit
