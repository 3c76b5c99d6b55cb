"""numpy's makers of new arrays, as instructions that `compiler` puts in place of the calls."""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.extending import intrinsic
from numba.np.arrayobj import _empty_nd_impl, _parse_empty_args


def _array(shape: Any, dtype: Any, default: Any = types.float64) -> Any:
    if dtype == types.none:
        entry = default
    else:  # one of Python's own types, or one of numpy's
        is_builtin = isinstance(dtype, types.Function)
        entry = from_dtype(np.dtype(dtype.typing_key)) if is_builtin else parse_dtype(dtype)
    return types.Array(entry, parse_shape(shape), "C")


def _new(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _empty_nd_impl(context, builder, *_parse_empty_args(context, builder, signature, arguments))


def _filled(value: Any, kind: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, entry = _new(context, builder, signature, arguments), signature.return_type.dtype
    value = context.cast(builder, value, kind, entry)
    with cgutils.for_range(builder, array.nitems) as loop:
        context.pack_value(builder, entry, value, builder.gep(array.data, [loop.index]))
    return array._getvalue()


@intrinsic
def _empty(_: Any, shape: Any, dtype: Any = None) -> Any:
    dtype = types.none if dtype is None else dtype
    return _array(shape, dtype)(shape, dtype), lambda *call: _new(*call)._getvalue()


def _constant(number: int) -> Any:
    @intrinsic
    def make(_: Any, shape: Any, dtype: Any = None) -> Any:
        dtype, value = types.none if dtype is None else dtype, cgutils.intp_t(number)
        return _array(shape, dtype)(shape, dtype), lambda *call: _filled(value, types.intp, *call)

    return make


@intrinsic
def _full(_: Any, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    dtype = types.none if dtype is None else dtype
    signature = _array(shape, dtype, fill_value)(shape, fill_value, dtype)
    return signature, lambda *call: _filled(call[-1][1], fill_value, *call)


MAKERS = {"empty": _empty, "zeros": _constant(0), "ones": _constant(1), "full": _full}
