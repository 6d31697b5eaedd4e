"""The SIMD passes of the CPU kernel: measure, quantise, offer, code, decide and dequantise.

A *block* is one channel of one sample, or a whole sample in channels_last. Per-channel numbers are
repeated to a `period` that is a whole number of vectors, so a pass can treat any block as one flat run.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils

from zcode.coding.kernels.simd import WORD, Emitter, Lanes, emit_function
from zcode.coding.operators import Operator
from zcode.coding.rule import Rule, quantise
from zcode.nn.pooling.floats import DOUBLE, SINGLE, narrow, stored_type, widen
from zcode.nn.pooling.settings import dequantise, score_ranks

#: Elements handled at once in the passes over floats, and the most in those over masks.
FLOAT_LANES = 32
MASK_LANES = 64

_GROUP = 8
_EVERYWHERE = ir.VectorType(ir.IntType(32), FLOAT_LANES)(None)


@functools.cache
def measure_pass(float_type: torch.dtype) -> int:
    """A block's finite minima and maxima at each phase, in float64. `nans` gains a mark for any NaN."""
    exact = np.promote_types(stored_type(float_type), SINGLE)

    def measure(
        emit: Emitter, values: Any, count: Any, period: Any, running: Any, ends: Any, nans: Any
    ) -> None:
        highs = emit.builder.add(running, emit.builder.mul(period, WORD(exact.itemsize)))
        with emit.loop(period, FLOAT_LANES) as phase:
            emit.store(running, phase, _filled(emit, math.inf).astype(exact))
            emit.store(highs, phase, _filled(emit, -math.inf).astype(exact))

        def step(x: Any, phase: Any, at: Any) -> None:
            floats = _load(emit, at, float_type)
            low, high, nan = (emit.load(table, phase, exact, FLOAT_LANES) for table in (running, highs, nans))
            # With this store first, LLVM leaves the next two unmasked, so the next step can read them sooner.
            emit.store(nans, phase, (floats == floats).where(nan, 1.0))
            # This turns infinities into NaN, which fmin and fmax drop.
            finite = floats + floats * 0.0
            emit.store(running, phase, finite.fmin(low))
            emit.store(highs, phase, finite.fmax(high))

        _sweep(emit, count, period, step, values, float_type)
        with emit.loop(emit.builder.add(period, period), FLOAT_LANES) as i:
            emit.store(ends, i, emit.load(running, i, exact, FLOAT_LANES).astype(DOUBLE))

    return emit_function(measure, float_type)


@functools.cache
def quantise_pass(float_type: torch.dtype, level_type: np.dtype[Any]) -> int:
    def quantise_block(
        emit: Emitter, values: Any, levels: Any, count: Any, period: Any, lows: Any, highs: Any, tops: Any
    ) -> None:
        top = emit.broadcast(tops, 0, DOUBLE, FLOAT_LANES)

        def step(x: Any, phase: Any, at: Any) -> None:
            floats = _load(emit, at, float_type).astype(DOUBLE)
            lo, hi = (emit.load(table, phase, DOUBLE, FLOAT_LANES) for table in (lows, highs))
            emit.store(levels, x, quantise(Lanes, floats, lo, hi, top).astype(level_type))

        _sweep(emit, count, period, step, values, float_type)

    return emit_function(quantise_block, (float_type, level_type))


@functools.cache
def dequantise_pass(code_type: np.dtype[Any], float_type: torch.dtype) -> int:
    def dequantise_block(
        emit: Emitter, codes: Any, values: Any, count: Any, period: Any, lows: Any, highs: Any, tops: Any
    ) -> None:
        top = emit.broadcast(tops, 0, DOUBLE, FLOAT_LANES)

        def step(x: Any, phase: Any, at: Any) -> None:
            lo, hi = (emit.load(table, phase, DOUBLE, FLOAT_LANES) for table in (lows, highs))
            floats = dequantise(emit.load(codes, x, code_type, FLOAT_LANES).astype(DOUBLE), lo, hi, top)
            emit.store(at, WORD(0), narrow(floats, float_type))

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


@functools.cache
def decide_pass(operator: Operator, depth: int, total_depth: int) -> int:
    """For a row, the first neighbour with the best score, numbered from 1; 0 where there is none."""
    rule = Rule(operator, depth, total_depth)

    def decide_row(
        emit: Emitter, levels: Any, own: Any, steps: Any, count: Any, choices: Any, width: Any
    ) -> None:
        with emit.loop(width, FLOAT_LANES) as x:
            values = emit.load(levels, x, rule.value_type, FLOAT_LANES)
            centre = rule.centre(emit.load(own, x, rule.mask_type, FLOAT_LANES))

            def advance(best: Lanes, index: Any) -> Lanes:
                offer = emit.load(
                    own, emit.builder.add(x, emit.word(steps, index)), rule.mask_type, FLOAT_LANES
                )
                scores = rule.finish(Lanes, rule.gather(Lanes, centre, [offer]), values).astype(np.uint64)
                numbers = emit.builder.insert_element(best.value, index, ir.IntType(32)(0))
                numbers = emit.builder.shuffle_vector(numbers, numbers, _EVERYWHERE)
                keys = score_ranks(scores, operator) << 32 | Lanes(emit.builder, numbers, np.uint64)
                return (offer != rule.absent).where(keys.minimum(best), best)

            best = emit.fold(count, 1, centre.astype(np.uint64).filled(-1), advance)
            emit.store(choices, x, best.astype(np.uint32) + 1)

    return emit_function(decide_row, (operator, depth, total_depth))


def _sweep(
    emit: Emitter,
    count: Any,
    period: Any,
    step: Callable[[Any, Any, Any], None],
    values: Any,
    float_type: torch.dtype,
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
        spare = cgutils.alloca_once_value(builder, narrow(_filled(emit, math.inf), float_type).value)
        end = builder.inttoptr(builder.add(values, builder.mul(whole, WORD(size))), cgutils.voidptr_t)
        if not writes:
            cgutils.raw_memcpy(builder, spare, end, builder.sub(count, whole), size)
        step(whole, builder.load(phase_slot), builder.ptrtoint(spare, WORD))
        if writes:
            cgutils.raw_memcpy(builder, end, spare, builder.sub(count, whole), size)


def _load(emit: Emitter, address: Any, float_type: torch.dtype) -> Lanes:
    return widen(emit.load(address, WORD(0), stored_type(float_type), FLOAT_LANES), float_type)


def _filled(emit: Emitter, number: float) -> Lanes:
    return Lanes(emit.builder, ir.VectorType(ir.DoubleType(), FLOAT_LANES)([number] * FLOAT_LANES), DOUBLE)
