"""Sixteen float32 lanes as one value inside numba kernels.

These are LLVM's generic vectors, so one source becomes one AVX-512 register, two of AVX2 or four
of Arm's NEON. Numba's own vectoriser cannot keep a value in registers across an inner loop.
Arithmetic and comparisons take a vector on the left and a vector or a number on the right.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from somcore.jit import subroutine

LANES = 16
_PREFETCH_DISTANCE = 8  # Turns of a loop: enough of them to outlast a read from main memory.

_LN2 = math.log(2)
_TWO_BY_LN2 = 2 / _LN2

# Numba's own annotation keeps the first argument, which callers never pass.
intrinsic: Any = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)
_INTEGERS = ir.VectorType(_INT32, LANES)


def _declare(name: str, representation: ir.Type) -> Any:
    kind = type(name, (types.Type,), {"__module__": __name__})
    register_model(kind)(lambda manager, fe: models.PrimitiveModel(manager, fe, representation))
    return kind


Vector = _declare("Vector", _FLOATS)
Mask = _declare("Mask", ir.VectorType(ir.IntType(1), LANES))
_VECTOR, _MASK = Vector("vector"), Mask("mask")


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, _INT32(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _define_operator(symbol: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda left, right: result if left == _VECTOR else None)

    @lower_builtin(symbol, Vector, types.Any)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, values[0], _as_vector(context, builder, values[1], signature.args[1]))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _symbol in (_name, f"i{_name}"):
        _define_operator(
            getattr(operator, _symbol),
            _VECTOR,
            lambda builder, a, b, op=_instruction: getattr(builder, op)(a, b, flags=["contract"]),
        )
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(
        getattr(operator, _name),
        _MASK,
        lambda builder, a, b, relation=_relation: builder.fcmp_ordered(relation, a, b),
    )


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of an item, from an intrinsic's first two arguments: array and flat offset."""
    first = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(first, [offset])


def _call(builder: Any, name: str, result: ir.Type, arguments: list[Any], flags: Any = ()) -> Any:
    """Call one of LLVM's own functions, with some fast-math ``flags``."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.declare_intrinsic(f"llvm.{name}", fnty=kind)
    return builder.call(function, arguments, fastmath=flags)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """``number`` in every lane."""
    return _VECTOR(number), lambda c, builder, _, values: _as_vector(c, builder, values[0], number)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., 15."""
    return _VECTOR(), lambda *_: _FLOATS([float(lane) for lane in range(LANES)])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The lanes at a flat ``offset`` of a contiguous float32 or uint8 array. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _FLOATS if array.dtype == types.float32 else ir.VectorType(ir.IntType(8), LANES)
        address = builder.bitcast(_address(context, builder, signature, values), lanes.as_pointer())
        loaded = builder.load(address, align=1)
        return loaded if array.dtype == types.float32 else builder.uitofp(loaded, _FLOATS)

    return _VECTOR(array, offset), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write the lanes at a flat ``offset`` of a contiguous float32 array. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, _FLOATS.as_pointer()), align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def add_to(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add to the lanes at a flat ``offset`` of a contiguous float32 array. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = _address(context, builder, signature, values)
        address = builder.bitcast(first, _FLOATS.as_pointer())
        added = _as_vector(context, builder, values[2], vector)
        summed = builder.fadd(builder.load(address, align=1), added, flags=["contract"])
        builder.store(summed, address, align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def constant(_: Any, array: Any, offset: Any) -> Any:
    """An item of an array that the kernel never writes, so that loops need not reload it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = builder.load(_address(context, builder, signature, values))
        item.set_metadata("invariant.load", builder.module.add_metadata([]))
        return item

    return array.dtype(array, offset), emit


@intrinsic
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring the item at a flat ``offset`` into the cache, for a later read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        hints = [_INT32(hint) for hint in (0, 3, 1)]  # To read; into every level; as data.
        arguments = [builder.bitcast(address, ir.IntType(8).as_pointer()), *hints]
        _call(builder, "prefetch.p0", ir.VoidType(), arguments)

    return types.void(array, offset), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, as `numpy.where`. Either choice may be a number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_as_vector(context, builder, *c) for c in choices))

    return _VECTOR(mask, chosen, otherwise), emit


def _extreme(relation: str, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        other = _as_vector(context, builder, values[1], b)
        return builder.select(builder.fcmp_ordered(relation, values[0], other), values[0], other)

    return _VECTOR(a, b), emit


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The lesser, lane by lane; ``b``, which may be a number, where ``a`` is NaN."""
    return _extreme("<", a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater, lane by lane; ``b``, which may be a number, where ``a`` is NaN."""
    return _extreme(">", a, b)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, arguments = f"vector.reduce.fadd.v{LANES}f32", [ir.FloatType()(-0.0), values[0]]
        return _call(builder, name, ir.FloatType(), arguments, ["reassoc"])

    return types.float32(vector), emit


@intrinsic
def smallest(_: Any, vector: Any) -> Any:
    """The least lane. None may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"vector.reduce.fmin.v{LANES}f32"
        return _call(builder, name, ir.FloatType(), [values[0]], ["nnan", "nsz"])

    return types.float32(vector), emit


@intrinsic
def _bits_as_number(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(builder.bitcast(values[0], _INTEGERS), _FLOATS)

    return _VECTOR(vector), emit


@intrinsic
def _number_as_bits(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.fptosi(values[0], _INTEGERS), _FLOATS)

    return _VECTOR(vector), emit


def inline(function: Callable[..., Any]) -> Any:
    """Mark a piece of a kernel that allocates nothing, so that calling it costs nothing."""
    return subroutine(forceinline=True, allocates=False)(function)


@inline
def prefetch_ahead(array: Any, offsets: Any, index: int) -> None:
    """In a loop that reads ``array`` at scattered ``offsets``, hide the wait for memory."""
    _prefetch(array, offsets[min(index + _PREFETCH_DISTANCE, len(offsets) - 1)])


@inline
def _round(x: Any) -> Any:
    return x + 1.5 * 2**23 - 1.5 * 2**23  # A float32 this large has no bits left for a fraction.


@inline
def _two_to(whole: Any) -> Any:
    return _number_as_bits((whole + 127) * 2**23)


@inline
def log2(x: Any) -> Any:
    """For ``x`` from 2^-126 to 2^127, to within 2e-7 plus 1e-7 of the result."""
    # A float's bits, read as an integer, are 2^23 (log2(x) + 127) but for up to 0.086. With that
    # put back, the nearest power of two leaves a quotient between 0.7 and 1.42.
    whole = _round(_bits_as_number(x) * 2.0**-23 - 126.92)
    nearest = _two_to(whole)
    z = (x - nearest) / (x + nearest)
    square = z * z  # The series of 2 atanh(z), which is log(x / nearest).
    return z * (((square * (1 / 7) + 1 / 5) * square + 1 / 3) * square + 1) * _TWO_BY_LN2 + whole


@inline
def exp2(x: Any) -> Any:
    """For ``x`` from -126 to 127, to within 3e-7 of the result."""
    whole = _round(x)
    y = (x - whole) * _LN2
    # Taylor's series of exp(y), to the sixth power.
    series = ((((y * (1 / 720) + 1 / 120) * y + 1 / 24) * y + 1 / 6) * y + 1 / 2) * y + 1
    return (series * y + 1) * _two_to(whole)


@subroutine()
def aligned(size: int) -> Any:
    """Uninitialised float32 that starts on a cache line, where a vector is one access, not two."""
    memory = np.empty(size + LANES, np.float32)
    return memory[-np.intp(memory.ctypes.data) // 4 % LANES :]


@subroutine()
def aligned_zeros(size: int) -> Any:
    """As `aligned`, but cleared, and exactly ``size`` long: a multiple of `LANES`."""
    array = aligned(size)[:size]
    for offset in range(0, size, LANES):
        store(array, offset, splat(0))
    return array


def aligned_array(*shape: int) -> NDArray[np.float32]:
    """As `aligned_zeros`, but of any shape, and for Python to call."""
    size = math.prod(shape)
    memory = np.zeros(size + LANES, np.float32)
    first = -memory.ctypes.data // memory.itemsize % LANES
    return memory[first : first + size].reshape(shape)


@intrinsic(prefer_literal=True)
def shift(_: Any, vector: Any, by: Any) -> Any:
    """Move each value up ``by`` lanes, a constant, or down if it is negative. Zeros come in."""
    sources = [lane - by.literal_value for lane in range(LANES)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = _INTEGERS([source if 0 <= source < LANES else LANES for source in sources])
        return builder.shuffle_vector(values[0], _FLOATS(None), picks)

    return _VECTOR(vector, by), emit
