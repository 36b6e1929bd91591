"""What the intrinsics share: the vector type, its operators, and small pieces of LLVM IR."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen

CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
I32 = ir.IntType(32)
I64 = ir.IntType(64)

intrinsic: Callable[[Any], Any] = extending.intrinsic(prefer_literal=True)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"Vector({element}, {lanes})")


class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


extending.register_model(Vector)(_VectorModel)


def first_vector(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def lane_count(kind: Any) -> int:
    if isinstance(kind, types.UniTuple):
        return len(kind)
    return kind.lanes if isinstance(kind, Vector) else int(kind.literal_value)


def constant_lanes(values: Any) -> Any:
    return ir.Constant(ir.VectorType(I32, len(values)), list(values))


def shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, constant_lanes(lanes))


def spread(builder: Any, scalar: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return shuffle(builder, builder.insert_element(blank, scalar, I32(0)), [0] * lanes)


def operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors: scalars take the type and length of the first vector."""
    vector = first_vector(kinds)
    return [
        value
        if isinstance(kind, Vector)
        else spread(builder, context.cast(builder, value, kind, vector.element), vector.lanes)
        for value, kind in zip(values, kinds, strict=True)
    ]


def call_llvm(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    """Call an LLVM intrinsic; `{}` in its name stands for the result's vector type."""
    if "{}" in name:
        name = name.format(f"v{result.count}{result.element.intrinsic_name}")
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def field(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    return builder.extract_value(value, context.data_model_manager[kind].get_field_position(name))


def element_pointer(context: Any, builder: Any, kinds: Any, values: Any, touched: Any = 1) -> Any:
    """The address of `array[index]`, from the first two arguments of an intrinsic.

    Under NUMBA_BOUNDSCHECK, the `touched` values from there on must lie within the array.
    """
    if isinstance(kinds[1], types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    else:
        parts = zip([values[1]], [kinds[1]], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    data, shape, strides = (
        field(context, builder, kinds[0], values[0], name) for name in ("data", "shape", "strides")
    )
    shape, strides = cgutils.unpack_tuple(builder, shape), cgutils.unpack_tuple(builder, strides)
    pointer = cgutils.get_item_pointer2(
        context, builder, data, shape, strides, kinds[0].layout, index
    )
    if config.BOUNDSCHECK:
        array = context.make_array(kinds[0])(context, builder, values[0])
        count = I64(touched) if isinstance(touched, int) else touched
        gap = builder.sub(builder.ptrtoint(pointer, I64), builder.ptrtoint(array.data, I64))
        first = builder.sdiv(gap, array.itemsize)
        outside = builder.or_(
            builder.icmp_signed("<", first, I64(0)),
            builder.icmp_signed(">", builder.add(first, count), array.nitems),
        )
        with cgutils.if_unlikely(
            builder, builder.and_(outside, builder.icmp_signed(">", count, I64(0)))
        ):
            where = f"out of bounds in {builder.module.name}"
            context.call_conv.return_user_exc(builder, IndexError, (where,))
    return pointer


def load_unaligned(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), typ=kind, align=1)


def store_unaligned(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _define_operator(function: Any, emit: Any, *, compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        vector = first_vector((left, right))
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *operands(context, builder, signature.args, values))

    extending.type_callable(function)(lambda context: typer)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        extending.lower_builtin(function, *kinds)(lower)


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        whole = isinstance(left.type.element, ir.IntType)
        return (builder.icmp_signed if whole else builder.fcmp_ordered)(symbol, left, right)

    return emit


for _function, _emit in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
}.items():
    _define_operator(_function, _emit)
for _function, _symbol in {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.eq: "==",
    operator.ne: "!=",
}.items():
    _define_operator(_function, _comparison(_symbol), compares=True)
