"""Numba's compiler, without the passes that our kernels do not need.

By default each helper is optimised twice and turned into machine code, and then again as part of
each caller. Here only the finished kernel is, once. Kernels cannot use closures, generators or
`with`, whose passes are left out.
"""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, ir, ir_utils, ssa, typed_passes, untyped_passes
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass

from polars_cluster.runtime.lean_ir import LeanLowering, signature_of


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Its code is only ever linked into kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        # There is no machine code to hand an environment to.
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


@register_pass(mutates_CFG=False, analysis_only=False)
class _Prepare(FunctionPass):  # type: ignore[misc]
    _name = "polars_cluster_prepare"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            _fix_constant_indices(block)
        state.func_ir = ssa.reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


def _fix_constant_indices(block: Any) -> None:
    """Otherwise each `parts[0]` of a tuple compiles a function of its own."""
    constants = {}
    for statement in block.find_insts(ir.Assign):
        value = statement.value
        if isinstance(value, ir.Const | ir.Global) and type(value.value) is int:
            constants[statement.target.name] = value.value
        elif (
            isinstance(value, ir.Expr)
            and value.op == "getitem"
            and value.index.name in constants
            and value.index.is_temp
        ):
            index = constants[value.index.name]
            statement.value = ir.Expr.static_getitem(value.value, index, value.index, value.loc)


class _RememberingTyper:
    def __init__(self, typer: Any) -> None:
        self._typer = typer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._typer, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return self._typer.resolve_function_type(function, arguments, keywords)
        return signature_of(self._typer, function, tuple(arguments))


@register_pass(mutates_CFG=True, analysis_only=False)
class _Infer(typed_passes.BaseTypeInference):  # type: ignore[misc]
    _name = "polars_cluster_inference"

    def run_pass(self, state: Any) -> Any:
        typer, state.typingctx = state.typingctx, _RememberingTyper(state.typingctx)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = typer


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "polars_cluster_lowering"
    lowering_class = LeanLowering

    def run_pass(self, state: Any) -> Any:
        state.func_ir = typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
        return super().run_pass(state)


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    _Prepare,
    _Infer,
    _Lower,
    typed_passes.NoPythonBackend,
)


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    library_class: Any = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("nopython")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), function.__qualname__
        )
        self.state.library.enable_object_caching()
        self.state.flags.no_cfunc_wrapper = True
        # Compiling makes millions of objects, and the collector would walk them again and again.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary
