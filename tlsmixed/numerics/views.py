"""Views that compiled code takes of one flat array, which `compiler` knows to be borrowed."""

import itertools
from typing import Any

import numba
from numba.core.imputils import impl_ret_borrowed

# Its callers pass no typing context, which numba's own annotations overlook.
intrinsic: Any = numba.extending.intrinsic


@intrinsic
def view_of(_: Any, flat: Any, start: Any, shape: Any) -> Any:
    """In compiled code, a C-ordered array's entries from `start` on, in this shape. Nothing is checked."""
    kind = flat.copy(ndim=len(shape))

    def write(context: Any, builder: Any, _: Any, given: Any) -> Any:
        whole = context.make_array(flat)(context, builder, given[0])
        part = context.make_array(kind)(context, builder)
        sizes = [builder.extract_value(given[2], axis) for axis in range(kind.ndim)]
        strides = list(itertools.accumulate(sizes[:0:-1], builder.mul, initial=whole.itemsize))[::-1]
        data = builder.gep(whole.data, [given[1]])
        context.populate_array(
            part, data=data, shape=sizes, strides=strides, itemsize=whole.itemsize, meminfo=whole.meminfo
        )
        return impl_ret_borrowed(context, builder, kind, part._getvalue())

    whole_numbers = numba.types.UniTuple(numba.intp, kind.ndim)
    return (kind(flat, numba.intp, whole_numbers), write) if flat.layout == "C" else None
