"""Shorter LLVM IR than Numba's own, since every instruction is printed, parsed and optimised.

Numba keeps each variable, array and range in memory, and rebuilds every tuple that it passes on.
"""

import functools
from collections import Counter
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import analysis, cgutils, lowering
from numba.core.ir import Assign

from polars_cluster.runtime.lowering import I64, field

_PARTS = (ir.InsertValue, ir.ExtractValue)


@functools.cache
def signature_of(typer: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    """Numba would try every template again for each use of an operator."""
    return typer.resolve_function_type(function, arguments, {})


class _Builder(ir.IRBuilder):  # type: ignore[misc]
    def extract_value(self, whole: Any, index: Any, name: str = "") -> Any:
        """The part as it was put in, if that happened in this function."""
        path = list(index) if isinstance(index, list | tuple) else [index]
        while isinstance(whole, ir.InsertValue) and len(path) == len(whole.indices) == 1:
            if whole.indices[0] == path[0]:
                return whole.value
            whole = whole.aggregate
        return super().extract_value(whole, index, name)


class LeanLowering(lowering.Lower):  # type: ignore[misc]
    """For functions that own no memory, so that nothing needs to be released."""

    def init(self) -> None:
        self._dominators = analysis.compute_cfg_from_blocks(self.blocks).dominators()
        self._in_memory = _changing_variables(self.blocks, self._dominators)
        self._values: dict[str, Any] = {}

    def lower_function_body(self) -> Any:
        entry, dominators = self.builder.block, self._dominators
        self.builder.__class__ = _Builder
        self.blkmap = {label: self.function.append_basic_block() for label in sorted(dominators)}
        self.pre_lower()
        # In this order, a value is made before any block that uses it.
        for label in sorted(dominators, key=lambda label: (len(dominators[label]), label)):
            self.builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                if isinstance(statement, Assign):
                    name = statement.target.name
                    self.storevar(self.lower_assign(self.typeof(name), statement), name)
                else:
                    self.lower_inst(statement)
        self.post_lower()
        _drop_unused_parts(self.function)
        return entry

    def loadvar(self, name: str) -> Any:
        if name in self._in_memory:
            return self.builder.load(self._slot(name))
        return self._values[name]

    def storevar(self, value: Any, name: str) -> None:
        if name in self._in_memory:
            self.builder.store(value, self._slot(name))
        else:
            self._values[name] = value

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        builder, operation = self.builder, expression.op
        if operation == "call":
            function = getattr(self.typeof(expression.func.name), "typing_key", None)
            given = expression.args
            if function is len and isinstance(self.typeof(given[0].name), types.Array):
                return builder.extract_value(self._shape(given[0].name), 0)
            if function is range and kind == types.range_state64_type:
                bounds = [self._cast_var(each, types.int64) for each in given]
                start, stop = [I64(0), *bounds[:2]][-2:]
                return cgutils.pack_struct(builder, [start, stop, *(bounds[2:] or [I64(1)])])
        elif operation in ("getattr", "getiter", "iternext", "pair_first", "pair_second"):
            name = expression.value.name
            source = self.typeof(name)
            is_shape = operation == "getattr" and expression.attr == "shape"
            if is_shape and isinstance(source, types.Array):
                return self._shape(name)
            if operation == "getiter" and source == types.range_state64_type:
                return _start_counting(builder, self.loadvar(name))
            if source == types.range_iter64_type:
                return _count_on(builder, self.loadvar(name))
            if isinstance(source, types.Pair):
                return builder.extract_value(self.loadvar(name), int(operation == "pair_second"))
        return super().lower_expr(kind, expression)

    def lower_binop(self, kind: Any, expression: Any, operator: Any) -> Any:
        typer, given = self.context.typing_context, self.fndesc.calltypes[expression]
        function = typer.resolve_value_type(operator)
        emit = self.context.get_function(function, signature_of(typer, function, given.args))
        values = tuple(map(self._cast_var, (expression.lhs, expression.rhs), given.args))
        return self.context.cast(self.builder, emit(self.builder, values), given.return_type, kind)

    def _slot(self, name: str) -> Any:
        if name not in self.varmap:
            kind = self.context.get_value_type(self.typeof(name))
            self.varmap[name] = cgutils.alloca_once(self.builder, kind)
        return self.varmap[name]

    def _shape(self, name: str) -> Any:
        return field(self.context, self.builder, self.typeof(name), self.loadvar(name), "shape")


def _changing_variables(blocks: Any, dominators: Any) -> set[str]:
    """Those that are assigned twice, or used where some path has not assigned them."""
    assignments = Counter(
        statement.target.name for block in blocks.values() for statement in block.find_insts(Assign)
    )
    uses = analysis.compute_use_defs(blocks)
    homes = {name: label for label, names in uses.defmap.items() for name in names}
    return {name for name, count in assignments.items() if count > 1} | {
        name
        for label, above in dominators.items()
        for name in uses.usemap[label]
        if homes.get(name) not in above - {label}
    }


def _start_counting(builder: Any, bounds: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, bounds, 3)
    counter = cgutils.alloca_once_value(builder, start)
    # Numba's iterator has a fourth field, for the steps that remain.
    return cgutils.pack_struct(builder, [counter, stop, step, counter])


def _count_on(builder: Any, iterator: Any) -> Any:
    counter, stop, step = cgutils.unpack_tuple(builder, iterator, 3)
    current = builder.load(counter)
    builder.store(builder.add(current, step, flags=["nsw"]), counter)
    within = builder.select(
        builder.icmp_signed(">", step, I64(0)),
        builder.icmp_signed("<", current, stop),
        builder.icmp_signed(">", current, stop),
    )
    return cgutils.pack_struct(builder, [current, within])


def _drop_unused_parts(function: Any) -> None:
    used: set[int] = set()
    waiting = [
        each
        for block in function.blocks
        for each in block.instructions
        if not isinstance(each, _PARTS)
    ]
    while waiting:
        user = waiting.pop()
        is_phi = isinstance(user, ir.PhiInstr)
        for part in [value for value, _ in user.incomings] if is_phi else user.operands:
            if isinstance(part, _PARTS) and id(part) not in used:
                used.add(id(part))
                waiting.append(part)
    for block in function.blocks:
        block.instructions = [
            each for each in block.instructions if id(each) in used or not isinstance(each, _PARTS)
        ]
