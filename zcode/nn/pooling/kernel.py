"""The CPU schedule. Each block goes through all the passes in turn while it is in cache.

Every input is treated as planes of rows. Rows are coded at stride 1, which keeps the vectors full, and
the codes that the stride skips are dropped.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zcode.coding.kernels.simd import call, copy_bytes
from zcode.compiler import compiled
from zcode.nn.pooling import passes
from zcode.nn.pooling.settings import Settings
from zcode.nn.pooling.windows import Axis
from zcode.threads import for_each

#: Fewer elements than this do not repay waking a thread.
_PER_THREAD = 2**18


@compiled
def _run(source: int, target: int, blocks: int, functions: Any, layout: Any, tables: Any, room: Any) -> bool:
    measure, quantise, offer_row, code_row, dequantise = functions
    float_size, channels, depth, height, width, pitch, margin, out_width, stride, measured = layout
    planes, rows, runs, spacing = tables
    found, scale, top, levels, offers, steps, line, codes = room
    period = scale.shape[1]
    count, out_count = depth * height * width, len(planes) * len(rows) * out_width
    found_at = (_at(found[0], 0), _at(found[1], 0), _at(found[2], 0))
    scale_at = (_at(scale[0], 0), _at(scale[1], 0), _at(top, 0))

    for block in range(blocks):
        values = source + block * count * float_size
        for i in range(period):
            found[0, i], found[1, i] = np.inf, -np.inf
        call(measure, (values, count, period, *found_at))
        for channel in range(channels * measured):
            lo, hi = np.inf, -np.inf
            for i in range(channel, period, channels):
                lo, hi = min(lo, found[0, i]), max(hi, found[1, i])
            for i in range(channel, period, channels):
                scale[0, i], scale[1, i] = (lo, hi) if lo <= hi else (0.0, 0.0)
        call(quantise, (values, _at(levels, 0), count, period, *scale_at))
        for row in range(depth * height):
            call(offer_row, (_at(levels, row * width), _at(offers, margin + row * pitch), width))

        for run in range(len(runs)):
            first, outputs, x = runs[run, 0] * channels, runs[run, 1], runs[run, 2] * channels
            listed, neighbours = (-1, -1, -1, -1), 0
            for plane in range(len(planes)):
                for row in range(len(rows)):
                    if planes[plane, 0] < 0 or rows[row, 0] < 0:
                        continue
                    reach = (planes[plane, 1], planes[plane, 2], rows[row, 1], rows[row, 2])
                    if reach != listed:
                        listed, neighbours = reach, 0
                        for i in range(-reach[0], reach[1] + 1):
                            for j in range(-reach[2], reach[3] + 1):
                                for k in range(-runs[run, 3], runs[run, 4] + 1):
                                    if i or j or k:
                                        steps[neighbours] = i * spacing[0] + j * spacing[1] + k * spacing[2]
                                        neighbours += 1
                    y = planes[plane, 0] * height + rows[row, 0]
                    own = (_at(levels, y * width + x), _at(offers, margin + y * pitch + x))
                    span = ((outputs - 1) * stride + 1) * channels
                    call(code_row, (*own, _at(steps, 0), neighbours, _at(line, 0), span))
                    start = (plane * len(rows) + row) * out_width + first
                    if stride == 1:
                        copy_bytes(_at(codes, start), _at(line, 0), span * line.itemsize)
                    elif channels == 1:
                        for i in range(outputs):
                            codes[np.uint64(start + i)] = line[np.uint64(i * stride)]
                    else:
                        for i in range(outputs):
                            kept = _at(line, i * stride * channels)
                            copy_bytes(_at(codes, start + i * channels), kept, channels * line.itemsize)
        results = target + block * out_count * float_size
        call(dequantise, (_at(codes, 0), results, out_count, period, *scale_at))

    saw_nan = False
    for i in range(period):
        saw_nan |= found[2, i] != 0
    return saw_nan


@compiled
def _at(array: Any, index: int) -> Any:
    return np.int64(array.ctypes.data) + index * array.itemsize


class Kernel:
    """Pools blocks of one shape. `channels` are interleaved along each row."""

    def __init__(
        self, settings: Settings, lengths: tuple[int, ...], channels: int, float_type: np.dtype[Any]
    ) -> None:
        self.settings, self.float_type = settings, float_type
        self.rule = rule = settings.rule()
        flat = 3 - len(lengths)
        axes, (depth, height, length) = (*[Axis()] * flat, *settings.axes), (*[1] * flat, *lengths)
        planes, rows, across = _reaches(axes[0], depth), _reaches(axes[1], height), axes[2]
        columns = _reaches(across, length)
        runs = np.array(
            [
                (part.start, part.stop - part.start, centres.start, *columns[part, 1:].max(axis=0))
                for part, centres, _ in across.runs(length)
            ],
            np.int64,
        ).reshape(-1, 5)
        # Neighbours past either end of a row fall on the absent offers between it and the next.
        margin = int(runs[:, 3:].max(initial=0)) * across.dilation * channels
        width = length * channels
        pitch = width + margin
        spacing = (axes[0].dilation * height * pitch, axes[1].dilation * pitch, across.dilation * channels)

        self.width = width
        self.count = depth * height * width
        self.out_count = len(planes) * len(rows) * len(columns) * channels
        self.offer_count = margin + depth * height * pitch
        self.neighbours = math.prod(
            int(reach[:, -2:].sum(axis=1).max(initial=0)) + 1 for reach in (planes, rows, runs)
        )
        self.period = math.lcm(channels, passes.FLOAT_LANES)
        self.functions = (
            passes.measure_pass(float_type),
            passes.quantise_pass(float_type, rule.value_type),
            *passes.rule_passes(rule.operator, rule.depth, 8 * rule.code_type.itemsize),
            passes.dequantise_pass(rule.code_type, float_type),
        )
        self.layout = (
            *(float_type.itemsize, channels, depth, height, width, pitch, margin),
            *(len(columns) * channels, across.stride, int(settings.value_range is None)),
        )
        self.tables = (planes, rows, runs, spacing)

    def __call__(self, source: int, target: int, blocks: int, threads: int) -> bool:
        """Pool consecutive blocks between two addresses. True where some value was NaN."""
        threads = max(
            1, min(threads, blocks, blocks * self.count * (1 + self.neighbours // 32) // _PER_THREAD)
        )
        saw_nan = []

        def work(share: tuple[int, int]) -> None:
            first, stop = share
            skipped = first * self.float_type.itemsize
            addresses = source + skipped * self.count, target + skipped * self.out_count
            saw_nan.append(
                _run(*addresses, stop - first, self.functions, self.layout, self.tables, self._room())
            )

        for_each(work, list(itertools.pairwise(blocks * i // threads for i in range(threads + 1))), threads)
        return any(saw_nan)

    def _room(self) -> tuple[NDArray[Any], ...]:
        rule, overrun = self.rule, 2 * passes.MASK_LANES
        scale = np.empty((2, self.period))
        scale.T[:] = self.settings.value_range or 0
        return (
            np.zeros((3, self.period), np.promote_types(self.float_type, np.float32)),
            scale,
            np.array([self.settings.levels - 1.0]),
            np.empty(self.count + overrun, rule.value_type),
            np.full(self.offer_count + overrun, rule.absent, rule.mask_type),
            np.empty(self.neighbours, np.int64),
            np.empty(self.width + overrun, rule.code_type),
            np.zeros(self.out_count + overrun, rule.code_type),
        )


kernel_for = functools.lru_cache(256)(Kernel)


def _reaches(axis: Axis, length: int) -> NDArray[np.int64]:
    """For each window: its centre (-1 for none), and how many of its taps before and after that are real."""
    table = np.zeros((axis.windows(length), 3), np.int64)
    table[:, 0] = -1
    for outputs, centres, tap in axis.runs(length):
        places = np.arange(length)[centres]
        table[outputs, 0] = places
        table[outputs, 1] = np.minimum(tap, places // axis.dilation)
        table[outputs, 2] = np.minimum(axis.size - 1 - tap, (length - 1 - places) // axis.dilation)
    return table
