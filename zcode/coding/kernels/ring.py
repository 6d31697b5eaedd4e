"""The SIMD schedule for any window, in any number of dimensions.

An array is a list of rows. Each is padded, turned into offers once and kept in a ring until the last
window has passed over it, so a neighbour is just an address in the ring and all stays in cache.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zcode.coding.blocks import Region
from zcode.coding.kernels import NO_ROW, Task, row_offsets
from zcode.coding.kernels.simd import Emitter, Lanes, call, copy_bytes, emit_function, pointer_to
from zcode.coding.operators import Operator
from zcode.coding.rule import Rule
from zcode.coding.window import outer_sum
from zcode.compiler import compiled

#: Bytes of pixels handled at once, and neighbours handled between two branches.
_VECTOR = 64
_GROUP = 8


@functools.cache
def _row_functions(operator: Operator, depth: int, total_depth: int) -> tuple[int, int]:
    rule = Rule(operator, depth, total_depth)
    lanes = _VECTOR // rule.value_type.itemsize

    def offer_row(emit: Emitter, values: Any, offers: Any, width: Any) -> None:
        # Each term waits for the one before, so several vectors run side by side.
        with emit.loop(width, 2 * lanes) as x:
            emit.store(offers, x, rule.offers(Lanes, emit.load(values, x, rule.value_type, 2 * lanes)))

    def code_row(emit: Emitter, values: Any, own: Any, rows: Any, count: Any, codes: Any, width: Any) -> None:
        with emit.loop(width, lanes) as x:
            centre = rule.centre(emit.load(own, x, rule.mask_type, lanes))

            def advance(state: Lanes, first: Any) -> Lanes:
                group = (
                    emit.load(emit.word(rows, first, i), x, rule.mask_type, lanes) for i in range(_GROUP)
                )
                return rule.merge(Lanes, state, rule.gather(Lanes, centre, group))

            nobody = centre.filled(rule.absent)
            state = emit.fold(count, _GROUP, rule.gather(Lanes, nobody, [nobody]), advance)
            emit.store(codes, x, rule.finish(Lanes, state, emit.load(values, x, rule.value_type, lanes)))

    variant = (operator, depth, total_depth)
    return emit_function(offer_row, variant), emit_function(code_row, variant)


@compiled
def _run(
    source: int, target: int, values: Any, offers: Any, neighbours: Any, layout: Any, *tables: Any
) -> None:
    offer_row, code_row, code_size, fill, absent, slots, pitch, padded, first, run, left, width, own_row = (
        layout
    )
    rows, edges, edge_sources, corners, targets, row_steps, column_steps = tables
    value_size, mask_size = values.itemsize, offers.itemsize
    lanes = _VECTOR // value_size
    values_at = -(-np.int64(values.ctypes.data) // _VECTOR) * _VECTOR
    offers_at = -(-np.int64(offers.ctypes.data) // _VECTOR) * _VECTOR
    line, masks = pointer_to(values_at, values), pointer_to(offers_at, offers)
    neighbours_at, count = np.int64(neighbours.ctypes.data), len(neighbours)
    whole = width // lanes * lanes

    # Past the ring lie a row of nobody, which fills up the last group, and room for a row's last vector.
    for x in range(pitch):
        masks[slots * pitch + x] = absent
    spare_at = values_at + slots * pitch * value_size

    loaded = slot = 0
    for i in range(len(corners)):
        while loaded < corners[i] + slots:
            start = slot * pitch
            if rows[loaded] == NO_ROW:
                for x in range(padded):
                    line[start + x] = fill
            else:
                row_at = source + rows[loaded]
                row = pointer_to(row_at, values)
                inside = max(-first, 0)
                copy_bytes(
                    values_at + (start + inside) * value_size,
                    row_at + (first + inside) * value_size,
                    run * value_size,
                )
                for e in range(len(edges)):
                    line[start + edges[e]] = fill if edge_sources[e] < 0 else row[edge_sources[e]]
            call(offer_row, (values_at + start * value_size, offers_at + start * mask_size, padded))
            if fill < 0 and rows[loaded] == NO_ROW:
                for x in range(padded):
                    masks[start + x] = absent
            elif fill < 0:
                for e in range(len(edges)):
                    masks[start + edges[e]] = absent
            loaded += 1
            slot = slot + 1 if slot + 1 < slots else 0

        # The ring is full, so the next slot to fill holds the window's first row.
        for n in range(count):
            at = slots * pitch
            if n < len(row_steps):
                step = slot + row_steps[n]
                at = (step if step < slots else step - slots) * pitch + column_steps[n]
            neighbours[n] = offers_at + at * mask_size
        step = slot + own_row
        own = (step if step < slots else step - slots) * pitch + left
        own_values, own_offers = values_at + own * value_size, offers_at + own * mask_size
        codes_at = target + targets[i]
        call(code_row, (own_values, own_offers, neighbours_at, count, codes_at, whole))
        if whole < width:
            for n in range(count):
                neighbours[n] += whole * mask_size
            own_values, own_offers = own_values + whole * value_size, own_offers + whole * mask_size
            call(code_row, (own_values, own_offers, neighbours_at, count, spare_at, lanes))
            copy_bytes(codes_at + whole * code_size, spare_at, (width - whole) * code_size)


class Ring:
    """Needs each row contiguous. With `interleaved`, a row is the last two axes, as in an RGB image."""

    def __init__(self, task: Task, interleaved: bool) -> None:
        self.task, self.interleaved = task, interleaved
        self.rule = Rule(task.operator, task.depth, task.total_depth)
        self.code_type = self.rule.code_type
        self._tables = functools.lru_cache(16)(self._make_tables)

    def __call__(self, levels: NDArray[Any], region: Region, codes: NDArray[Any]) -> None:
        ring_size, count, layout, tables = self._tables(levels.shape, levels.strides, region, codes.strides)
        values, offers = np.empty(ring_size, self.rule.value_type), np.empty(ring_size, self.rule.mask_type)
        _run(
            levels.ctypes.data, codes.ctypes.data, values, offers, np.empty(count, np.int64), layout, *tables
        )

    def _make_tables(
        self, shape: tuple[int, ...], strides: tuple[int, ...], region: Region, code_strides: tuple[int, ...]
    ) -> tuple[int, int, tuple[int, ...], tuple[NDArray[np.int64], ...]]:
        task, window = self.task, self.task.window
        axis = len(shape) - 1 - self.interleaved
        channels = shape[-1] if self.interleaved else 1
        index = task.padded_index(region, shape)
        start, stop = region[axis]
        before, _ = window.margins[axis]

        columns = np.add.outer(index[axis] * channels, np.arange(channels)).ravel()
        first = (start - before) * channels
        positions = np.arange(first, first + len(columns))
        edges = np.flatnonzero((positions < 0) | (positions >= shape[axis] * channels))

        row_strides = [math.prod(map(len, index[later + 1 : axis])) for later in range(axis)]
        extents = [np.arange(stop - start) for start, stop in region[:axis]]
        flat = [0] * self.interleaved
        slots = int(np.dot(np.subtract(window.shape[:axis], 1), row_strides)) + 1
        # Whole vectors are read and written, so a row has room to overrun.
        pitch = (len(columns) // (2 * _VECTOR) + 2) * 2 * _VECTOR
        layout = (
            *_row_functions(task.operator, task.depth, task.total_depth),
            self.code_type.itemsize,
            -1 if task.mode == "ignore" else task.fill,
            self.rule.absent,
            slots,
            pitch,
            len(columns),
            first,
            len(columns) - len(edges),
            before * channels,
            (stop - start) * channels,
            int(np.dot([before for before, _ in window.margins[:axis]], row_strides)),
        )
        tables = (
            row_offsets(index[:axis], strides[:axis]),
            edges,
            columns[edges],
            outer_sum(extents, row_strides),
            outer_sum(extents, code_strides[:axis]),
            window.offsets([*row_strides, 0, *flat]),
            window.offsets([*[0] * axis, channels, *flat]),
        )
        return (slots + 1) * pitch + 9 * _VECTOR, -(-window.neighbours // _GROUP) * _GROUP, layout, tables
