"""numba's compiler, without the work that our functions do not need. Other users of numba are not affected.

- A function that makes no array only borrows its arguments, so it counts no references.
- A function that is called from compiled code is optimised and assembled only as a part of its caller.
- New arrays are made in place (`allocation`), where numba would compile two or three functions for each kind.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.ir_utils import get_definition, guard
from numba.core.typed_passes import IRLegalization
from numba.core.untyped_passes import IRProcessing

from tlsmixed.numerics.allocation import MAKERS
from tlsmixed.numerics.views import view_of

#: The operations that can only give an array that already exists, or a view of one.
_BORROWING = {"cast", "getattr", "build_tuple", "getiter", "iternext", "pair_first", "exhaust_iter"}


class _Library(JITCodeLibrary):
    """A function's code, with its callees and its entry from Python."""

    def _optimize_functions(self, module: Any) -> None:
        """These passes are all run again on the whole. Only the pruning of reference counts needs both."""
        module.data_layout = self._codegen._data_layout
        if module.name != "wrapper" and any(each.name == "NRT_decref" for each in module.functions):
            super()._optimize_functions(module)


class _CalleeLibrary(_Library):
    """Code that is only ever linked into a caller's."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _statements(state: Any) -> Iterator[Any]:
    return (statement for block in state.func_ir.blocks.values() for statement in block.body)


@register_pass(mutates_CFG=False, analysis_only=False)
class _MakeArraysInPlace(AnalysisPass):
    _name = "tlsmixed_make_arrays_in_place"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for statement in _statements(state):
            value = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(value, ir.Expr) and value.op == "getattr" and value.attr in MAKERS:
                owner = guard(get_definition, state.func_ir, value.value)
                if isinstance(owner, ir.Global) and owner.value is np:
                    statement.value = ir.Global(value.attr, MAKERS[value.attr], value.loc)
                    state.func_ir._definitions[statement.target.name] = [statement.value]
        return False


def _only_borrows(state: Any) -> bool:
    """Whether the function returns no array, and makes none, not even as a temporary copy."""

    def is_counted(kind: Any) -> bool:
        return state.targetctx.data_model_manager[kind].contains_nrt_meminfo()

    def borrows(statement: Any) -> bool:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            return not any(map(is_counted, state.calltypes[statement].args[1:]))
        if not (isinstance(statement, ir.Assign) and isinstance(value := statement.value, ir.Expr)):
            return True
        if value.op in _BORROWING or not is_counted(state.typemap[statement.target.name]):
            return True
        if value.op == "call":
            return getattr(state.typemap[value.func.name], "typing_key", None) in (view_of, "array.reshape")
        return value.op in ("getitem", "static_getitem") and not any(
            is_counted(state.typemap[each.name]) for each in value.list_vars() if each is not value.value
        )

    return not is_counted(state.return_type) and all(map(borrows, _statements(state)))


@register_pass(mutates_CFG=False, analysis_only=True)
class _PrepareLowering(AnalysisPass):
    _name = "tlsmixed_prepare_lowering"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        context = state.targetctx = state.targetctx.subtarget(enable_nrt=not _only_borrows(state))
        kind = _Library
        if state.flags.no_cpython_wrapper:
            kind, context.get_executable = (
                _CalleeLibrary,
                lambda *_: object(),
            )  # a key for callers to find it by
        state.library = kind(context.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return False


class Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_MakeArraysInPlace, IRProcessing)
        passes.add_pass_after(_PrepareLowering, IRLegalization)
        passes.finalize()
        return [passes]
