"""For the loops whose values must stay in vector registers, which Numba's own vectoriser does not manage.

LLVM cuts a vector of any length to the processor's width, so nothing here is for one processor alone.
"""

from typing import Any

from llvmlite import ir


def arrays(context: Any, builder: Any, signature: Any, values: Any, count: int) -> list[Any]:
    """The first arguments of an intrinsic."""
    pairs = zip(signature.args[:count], values, strict=False)
    return [context.make_array(kind)(context, builder, value) for kind, value in pairs]


def read(builder: Any, array: Any, offset: Any) -> Any:
    return builder.load(builder.gep(array.data, [offset]))


def vector_at(builder: Any, array: Any, offset: Any, length: int) -> Any:
    """A pointer, to be loaded from or stored to with an alignment of 1."""
    vector = ir.VectorType(array.data.type.pointee, length)
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


def broadcast(builder: Any, value: Any, length: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, length)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), length)(None))
