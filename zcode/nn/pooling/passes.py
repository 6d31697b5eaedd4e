"""The SIMD passes of the CPU kernel: measure, quantise, offer, code and dequantise.

A *block* is one channel of one sample, or a whole sample in channels_last. Per-channel numbers are
repeated to a `period` that is a whole number of vectors, so a pass can treat any block as one flat run.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from zcode.coding.kernels.simd import WORD, Emitter, Lanes, emit_function
from zcode.coding.operators import Operator
from zcode.coding.rule import Rule, quantise
from zcode.nn.pooling.settings import dequantise

#: Elements handled at once in the passes over floats, and the most in those over masks.
FLOAT_LANES = 32
MASK_LANES = 64

_GROUP = 8
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
#: NumPy has no bfloat16, so its bits travel as integers.
BFLOAT = np.dtype(np.uint16)


@functools.cache
def measure_pass(float_type: np.dtype[Any]) -> int:
    """Fold a block into running finite minima and maxima, and marks where a NaN was seen."""
    exact = np.promote_types(float_type, _SINGLE)

    def measure(
        emit: Emitter, values: Any, count: Any, period: Any, lows: Any, highs: Any, nans: Any
    ) -> None:
        def step(x: Any, phase: Any, at: Any) -> None:
            floats = _widen(emit.load(at, WORD(0), float_type, FLOAT_LANES))
            low, high, nan = (emit.load(table, phase, exact, FLOAT_LANES) for table in (lows, highs, nans))
            # This turns infinities into NaN, which fmin and fmax drop.
            finite = floats + floats * 0.0
            emit.store(lows, phase, finite.fmin(low))
            emit.store(highs, phase, finite.fmax(high))
            emit.store(nans, phase, (floats == floats).where(nan, 1.0))

        _sweep(emit, count, period, step, values, float_type)

    return emit_function(measure, float_type)


@functools.cache
def quantise_pass(float_type: np.dtype[Any], level_type: np.dtype[Any]) -> int:
    def quantise_block(
        emit: Emitter, values: Any, levels: Any, count: Any, period: Any, lows: Any, highs: Any, tops: Any
    ) -> None:
        top = emit.broadcast(tops, 0, _DOUBLE, FLOAT_LANES)

        def step(x: Any, phase: Any, at: Any) -> None:
            floats = _widen(emit.load(at, WORD(0), float_type, FLOAT_LANES)).astype(_DOUBLE)
            lo, hi = (emit.load(table, phase, _DOUBLE, FLOAT_LANES) for table in (lows, highs))
            emit.store(levels, x, quantise(Lanes, floats, lo, hi, top).astype(level_type))

        _sweep(emit, count, period, step, values, float_type)

    return emit_function(quantise_block, (float_type, level_type))


@functools.cache
def dequantise_pass(code_type: np.dtype[Any], float_type: np.dtype[Any]) -> int:
    def dequantise_block(
        emit: Emitter, codes: Any, values: Any, count: Any, period: Any, lows: Any, highs: Any, tops: Any
    ) -> None:
        top = emit.broadcast(tops, 0, _DOUBLE, FLOAT_LANES)

        def step(x: Any, phase: Any, at: Any) -> None:
            lo, hi = (emit.load(table, phase, _DOUBLE, FLOAT_LANES) for table in (lows, highs))
            floats = dequantise(emit.load(codes, x, code_type, FLOAT_LANES).astype(_DOUBLE), lo, hi, top)
            emit.store(at, WORD(0), _narrow(floats, float_type))

        _sweep(emit, count, period, step, values, float_type, writes=True)

    return emit_function(dequantise_block, (code_type, float_type))


@functools.cache
def rule_passes(operator: Operator, depth: int, total_depth: int) -> tuple[int, int]:
    """One pass from a row of levels to its offers, and one from offers to a row of codes. Both overrun."""
    rule = Rule(operator, depth, total_depth)
    lanes = MASK_LANES // rule.value_type.itemsize

    def offer_row(emit: Emitter, levels: Any, offers: Any, width: Any) -> None:
        with emit.loop(width, lanes) as x:
            row = rule.offers(Lanes, emit.load(levels, x, rule.value_type, lanes))
            emit.store(offers, x, row)
        # The overrun fell on the margin after the row.
        emit.store(offers, width, row.filled(rule.absent))

    def code_row(
        emit: Emitter, levels: Any, own: Any, steps: Any, count: Any, codes: Any, width: Any
    ) -> None:
        grouped = emit.builder.and_(count, WORD(-_GROUP))
        with emit.loop(width, lanes) as x:
            centre = rule.centre(emit.load(own, x, rule.mask_type, lanes))

            def advance(size: int, start: Any, state: Lanes, index: Any) -> Lanes:
                first = emit.builder.add(start, index)
                places = (emit.builder.add(x, emit.word(steps, first, i)) for i in range(size))
                group = (emit.load(own, place, rule.mask_type, lanes) for place in places)
                return rule.merge(Lanes, state, rule.gather(Lanes, centre, group))

            nobody = centre.filled(rule.absent)
            state = rule.gather(Lanes, nobody, [nobody])
            state = emit.fold(grouped, _GROUP, state, functools.partial(advance, _GROUP, WORD(0)))
            rest = emit.builder.sub(count, grouped)
            state = emit.fold(rest, 1, state, functools.partial(advance, 1, grouped))
            emit.store(codes, x, rule.finish(Lanes, state, emit.load(levels, x, rule.value_type, lanes)))

    variant = (operator, depth, total_depth)
    return emit_function(offer_row, variant), emit_function(code_row, variant)


def _sweep(
    emit: Emitter,
    count: Any,
    period: Any,
    step: Callable[[Any, Any, Any], None],
    values: Any,
    float_type: np.dtype[Any],
    writes: bool = False,
) -> None:
    """`step(index, phase, address)` for each vector of a tensor's block, touching nothing past its end."""
    builder, size = emit.builder, float_type.itemsize
    whole = builder.and_(count, WORD(-FLOAT_LANES))
    phase_slot = cgutils.alloca_once_value(builder, WORD(0))
    with emit.loop(whole, FLOAT_LANES) as x:
        phase = builder.load(phase_slot)
        step(x, phase, builder.add(values, builder.mul(x, WORD(size))))
        phase = builder.add(phase, WORD(FLOAT_LANES))
        builder.store(builder.select(builder.icmp_signed("<", phase, period), phase, WORD(0)), phase_slot)

    # The last elements go through a spare vector, filled up with infinities: no range counts those.
    with builder.if_then(builder.icmp_signed("<", whole, count)):
        doubles = Lanes(builder, ir.VectorType(ir.DoubleType(), FLOAT_LANES)(None), _DOUBLE)
        spare = cgutils.alloca_once_value(builder, _narrow(doubles.filled(math.inf), float_type).value)
        end = builder.inttoptr(builder.add(values, builder.mul(whole, WORD(size))), cgutils.voidptr_t)
        if not writes:
            cgutils.raw_memcpy(builder, spare, end, builder.sub(count, whole), size)
        step(whole, builder.load(phase_slot), builder.ptrtoint(spare, WORD))
        if writes:
            cgutils.raw_memcpy(builder, end, spare, builder.sub(count, whole), size)


def _widen(stored: Lanes) -> Lanes:
    if stored.dtype != BFLOAT:
        return stored
    bits = stored.astype(np.uint32) << 16
    return Lanes(
        bits.builder, bits.builder.bitcast(bits.value, ir.VectorType(ir.FloatType(), len(bits))), _SINGLE
    )


def _narrow(doubles: Lanes, float_type: np.dtype[Any]) -> Lanes:
    if float_type != BFLOAT:
        return doubles.astype(float_type)
    builder, singles = doubles.builder, doubles.astype(_SINGLE)
    bits = Lanes(
        builder, builder.bitcast(singles.value, ir.VectorType(ir.IntType(32), len(singles))), np.uint32
    )
    # Round to nearest, ties to even.
    return (bits + 0x7FFF + (bits >> 16 & 1) >> 16).astype(BFLOAT)
