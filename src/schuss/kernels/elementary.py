"""Scalar versions of the formula primitives, free of branches and library calls so that loops vectorise."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from schuss.formulas import primitives
from schuss.kernels.compiler import helper, once

Function = TypeVar("Function", bound=Callable[..., Any])

_DOUBLE, _INT64 = ir.DoubleType(), ir.IntType(64)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_EXP_SERIES = [1 / math.factorial(power) for power in range(14)]
_ATANH_SERIES = [2 / (2 * power + 1) for power in range(11)]
_LN2_HIGH, _LN2_LOW = (
    0.693145751953125,
    1.42860682030941723212e-6,
)  # The first has few digits: exact products.


def _primitive(function: Callable[..., Any], *arguments: Any) -> Callable[[Function], Function]:
    """Implement a primitive in LLVM instructions, which compiles far sooner than Python would."""

    def register(build: Function) -> Function:
        signature = types.float64(*arguments)
        typers = [lambda x: signature, lambda x, other: signature, lambda condition, x, otherwise: signature]
        type_callable(function)(lambda context: typers[len(arguments) - 1])
        lower_builtin(function, *arguments)(lambda context, builder, _, values: build(builder, *values))
        return build

    return register


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme: its short chain of dependencies matters in a stochastic step."""
    terms = [_DOUBLE(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [_fused(builder, terms[i + 1], x, terms[i]) for i in range(0, len(terms) - 1, 2)]
        terms, x = pairs + terms[2 * len(pairs) :], builder.fmul(x, x)
    return terms[0]


def _unary(builder: Any, name: str, x: Any) -> Any:
    return builder.call(builder.module.declare_intrinsic(name, [_DOUBLE]), [x])


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    signature = ir.FunctionType(_DOUBLE, [_DOUBLE] * 3)
    return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [_DOUBLE], signature), [a, b, c])


@_primitive(primitives.where, types.boolean, types.float64, types.float64)
def _where(builder: Any, condition: Any, x: Any, otherwise: Any) -> Any:
    return builder.select(condition, x, otherwise)


@_primitive(primitives.maximum, types.float64, types.float64)
def _maximum(builder: Any, x: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", other, x), other, x)  # A NaN in x survives.


@_primitive(primitives.minimum, types.float64, types.float64)
def _minimum(builder: Any, x: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", other, x), other, x)


@_primitive(primitives.sqrt, types.float64)
def _sqrt(builder: Any, x: Any) -> Any:
    return _unary(builder, "llvm.sqrt", x)


@_primitive(primitives.exp, types.float64)
def _exp(builder: Any, x: Any) -> Any:
    """2ⁿ·exp(r) for the nearest n. Zero below −708.7 and infinite above 709.4."""
    x = _minimum(builder, _maximum(builder, x, _DOUBLE(-709.0)), _DOUBLE(710.0))
    n = _unary(builder, "llvm.rint", builder.fmul(x, _DOUBLE(1 / math.log(2))))
    r = _fused(builder, n, _DOUBLE(-_LN2_LOW), _fused(builder, n, _DOUBLE(-_LN2_HIGH), x))
    # Adding 2⁵² leaves the biased exponent in the low bits.
    biased = builder.bitcast(builder.fadd(n, _DOUBLE(2.0**_MANTISSA_BITS + _EXPONENT_BIAS)), _INT64)
    power = builder.bitcast(builder.shl(biased, _INT64(_MANTISSA_BITS)), _DOUBLE)
    return builder.fmul(_polynomial(builder, r, _EXP_SERIES), power)


def _logarithm(builder: Any, x: Any, x_less_one: Any) -> Any:
    """n·log 2 + 2·atanh(f / (2 + f)), where a positive, normal x is 2ⁿ·(1 + f)."""
    bits = builder.bitcast(x, _INT64)
    lowest = builder.bitcast(_DOUBLE(math.sqrt(0.5)), _INT64)
    n = builder.ashr(builder.sub(bits, lowest), _INT64(_MANTISSA_BITS))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(n, _INT64(_MANTISSA_BITS))), _DOUBLE)
    f = builder.select(builder.icmp_signed("==", n, _INT64(0)), x_less_one, builder.fsub(mantissa, _DOUBLE(1)))
    s = builder.fdiv(f, builder.fadd(f, _DOUBLE(2)))
    fraction = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), _ATANH_SERIES))
    whole = builder.sitofp(builder.trunc(n, ir.IntType(32)), _DOUBLE)
    result = _fused(builder, whole, _DOUBLE(math.log(2)), fraction)
    return builder.select(builder.fcmp_ordered("<", x, _DOUBLE(math.inf)), result, x)


@_primitive(primitives.log, types.float64)
def _log(builder: Any, x: Any) -> Any:
    return _logarithm(builder, x, builder.fsub(x, _DOUBLE(1)))


@_primitive(primitives.log1p, types.float64)
def _log1p(builder: Any, x: Any) -> Any:
    return _logarithm(builder, builder.fadd(x, _DOUBLE(1)), x)


@once
def callable_in_kernels(formula: Function) -> Function:
    """Register a formula, and the formulas that it calls, with Numba."""
    for name in formula.__code__.co_names:
        called = formula.__globals__.get(name)
        if isinstance(called, FunctionType) and called.__module__ != primitives.__name__:
            callable_in_kernels(called)
    return helper(formula)
