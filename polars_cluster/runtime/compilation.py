"""The one place that sets Numba's options.

Compiled code never allocates: callers hand it outputs and scratch space. That removes
reference counting from the loops and much of the compile time. Fast-math stays off, so
NaN, infinity and the order of sums mean what they say.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from polars_cluster.runtime.disk_cache import DiskCache
from polars_cluster.runtime.lowering import intrinsic
from polars_cluster.runtime.pipeline import HelperCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL, and keep the machine code on disk."""
    return _compiled(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """For one linear pass on one thread. Handing over the GIL would outlast it on a short table."""
    return _compiled(function, nogil=False)


def _compiled(function: Function, *, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = DiskCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    compiled = numba.extending.register_jitable(
        forceinline=True, pipeline_class=HelperCompiler, **_OPTIONS
    )(function)
    return cast(Function, compiled)


def entry_point(function: Any, *arguments: Any) -> int:
    """The address of a kernel that returns nothing, compiled for such arguments."""
    signature = tuple(map(numba.typeof, arguments))
    function.compile(signature)
    compiled = function.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(typer: Any, address: Any, arguments: Any) -> Any:
    """Call an `entry_point` with a tuple of arguments of the types that it was compiled for.

    So an engine compiles once for any number of callees, and each of those only on demand.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention, kinds, nothing = context.call_conv, list(arguments), numba.types.none
        function = convention.get_function_type(nothing, kinds).as_pointer()
        parts = numba.core.cgutils.unpack_tuple(builder, values[1])
        callee = builder.inttoptr(values[0], function)
        convention.call_function(builder, callee, nothing, kinds, parts)

    return numba.types.void(address, arguments), emit
