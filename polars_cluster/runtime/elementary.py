"""Elementary functions of float64 vectors, to within a few units in the last place.

LLVM would call the C library once per lane.
"""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from polars_cluster.runtime import vectors as vec
from polars_cluster.runtime.compilation import inlined
from polars_cluster.runtime.lowering import I32, I64, call_llvm, intrinsic, spread

# Adding this leaves a float's nearest whole number in its low bits.
ROUNDER = 1.5 * 2.0**52
# Whole multiples of the first part of ln 2 are exact.
_LN2_HEAD, _LN2_REST = 0.693147180369123816490, 1.90821492927058770002e-10
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))


def _shifter(shift: Any) -> Any:
    def shifted(typer: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            bits = builder.bitcast(values[0], ir.VectorType(I64, vector.lanes))
            moved = shift(builder, bits, spread(builder, I64(52), vector.lanes))
            return builder.bitcast(moved, values[0].type)

        return vector(vector), emit

    return intrinsic(shifted)


_low_bits_as_exponent = _shifter(ir.IRBuilder.shl)
_exponent_as_low_bits = _shifter(ir.IRBuilder.lshr)


@intrinsic
def _polynomial(typer: Any, vector: Any, coefficients: Any) -> Any:
    """By Horner's rule, from the highest power down."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalars = cgutils.unpack_tuple(builder, values[1])
        result, *lower = (spread(builder, scalar, vector.lanes) for scalar in scalars)
        for term in lower:
            result = call_llvm(builder, "llvm.fmuladd.{}", result.type, [result, values[0], term])
        return result

    return vector(vector, coefficients), emit


@inlined
def _power_of_two(whole: Any) -> Any:
    return _low_bits_as_exponent(whole + (ROUNDER + 1023))


@inlined
def exp(value: Any) -> Any:
    """For values up to 709. Those under -708 count as -708."""
    value = vec.maximum(value, -708.0)
    whole = vec.fma(value, 1 / math.log(2.0), ROUNDER) - ROUNDER
    rest = vec.fma(whole, -_LN2_REST, vec.fma(whole, -_LN2_HEAD, value))
    return _polynomial(rest, _EXP_SERIES) * _power_of_two(whole)


@inlined
def log(value: Any) -> Any:
    """For values up to 1e300. Those under 1e-300 count as 1e-300."""
    value = vec.maximum(value, 1e-300)
    biased = vec.bits_or(_exponent_as_low_bits(value * math.sqrt(2.0)), ROUNDER)
    whole = biased - (ROUNDER + 1023)
    near_one = value * _power_of_two(0.0 - whole)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return vec.fma(whole, math.log(2.0), _polynomial(ratio * ratio, _LOG_SERIES) * ratio)


@intrinsic
def arcsine(typer: Any, vector: Any) -> Any:
    """Lane by lane, through the C library."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, double = values[0], ir.DoubleType()
        kind = ir.FunctionType(double, [double])
        function = cgutils.get_or_insert_function(builder.module, kind, "asin")
        for lane in map(I32, range(vector.lanes)):
            angle = builder.call(function, [builder.extract_element(result, lane)])
            result = builder.insert_element(result, angle, lane)
        return result

    return vector(vector), emit
