"""From a map of boundary strength to nested regions: a watershed, then merging in rounds."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import higra
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from zcode.segmentation.cracks import Cracks

Indices = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]

# Higra's pixel graph takes 160 bytes a pixel, so ridges are found in overlapping tiles.
_TILE, _MARGIN = 512, 24


class RegionGraph(NamedTuple):
    """Regions and their borders. Everything known of them is a sum, so merging only adds."""

    one: Indices
    other: Indices
    #: (sums, borders); the first is the length.
    border: Floats
    #: (sums, regions); the first is the area.
    body: Floats

    def contract(self, groups: Indices) -> tuple["RegionGraph", Indices]:
        """Merge regions by group. Also say which border each old one became: -1 if it vanished."""
        count = int(groups.max()) + 1
        one, other, fate = _distinct_pairs(groups[self.one], groups[self.other], count)
        border = _sum_by(fate + 1, self.border, len(one) + 1)[:, 1:]
        return RegionGraph(one, other, border, _sum_by(groups, self.body, count)), fate

    def average_linkage(self, scores: Floats, limit: float) -> Floats:
        """The height at which each border goes, if the weakest always goes next. Exact up to `limit`.

        Each merge costs Higra a visit to all the region's neighbours, which is quadratic for a
        background full of spots. So it gets only the borders whose height is in doubt: merges stay
        inside the groups that weak borders connect, and a region's only border goes at its own score.
        """
        groups = self.join(scores <= limit)
        is_inside = groups[self.one] == groups[self.other]
        ends = np.stack([self.one, self.other])
        neighbours = np.bincount(ends[:, is_inside].ravel(), minlength=len(groups))
        in_doubt = is_inside & (neighbours[ends] > 1).all(axis=0)
        heights = np.where(is_inside, scores, np.inf)
        if in_doubt.any():
            regions, ends = np.unique(ends[:, in_doubt], return_inverse=True)
            # Higra needs a connected graph, so borders that go last chain the groups together.
            chain = np.unique(groups[regions], return_index=True)[1]
            one, other = np.hstack([ends, [chain[:-1], chain[1:]]])
            last = np.full(len(chain) - 1, scores.max() + 1)
            tree, altitudes = higra.binary_partition_tree_average_linkage(
                _higra_graph(one, other, len(regions)),
                np.concatenate([scores[in_doubt], last]),
                np.concatenate([self.border[0, in_doubt], last]),
            )
            heights[in_doubt] = altitudes[tree.lowest_common_ancestor_preprocess().lca(*ends)]
        return heights

    def join(self, is_open: NDArray[np.bool_]) -> Indices:
        """Group the regions that the open borders connect."""
        links = np.ones(np.count_nonzero(is_open)), (self.one[is_open], self.other[is_open])
        return connected_components(coo_array(links, (self.body.shape[1],) * 2), directed=False)[1]


Scorer = Callable[[RegionGraph], Floats]


class Basins(NamedTuple):
    """The watershed's regions. `border_of` numbers the border of each of their cracks."""

    labels: Indices
    cracks: Cracks
    border_of: Indices
    graph: RegionGraph

    @classmethod
    def of(cls, strength: Floats, along: Iterable[Floats], within: Iterable[Floats]) -> "Basins":
        """Sum `strength` and the planes `along` over each border, and those `within` over each region."""
        labels, count = _watershed(strength)
        cracks = Cracks.between(labels)
        one, other, border_of = _distinct_pairs(*cracks.pick(labels), count)
        on_cracks = (np.add(*cracks.pick(plane)) / 2 for plane in (strength, *along))
        border = np.vstack([np.bincount(border_of), _sum_by(border_of, on_cracks, len(one))])
        flat = labels.ravel()
        body = np.vstack([np.bincount(flat), *_sum_by(flat, map(np.ravel, within), count)])
        return cls(labels, cracks, border_of, RegionGraph(one, other, border, body))


class Hierarchy(NamedTuple):
    """Basins, and the height in [0, 1] up to which each of their borders stands."""

    basins: Basins
    heights: NDArray[np.float32]

    def draw(self) -> NDArray[np.float32]:
        return self.basins.cracks.fill(self.heights[self.basins.border_of]).draw()

    def cut_at(self, threshold: float) -> NDArray[np.int32]:
        return self._labels((self.heights < threshold) | (self.heights == 0))

    def cut_into(self, regions: int) -> NDArray[np.int32]:
        graph = self.basins.graph
        is_open = self.heights == 0
        if not is_open.all():
            # Opening a spanning tree's borders one by one reaches every count, even where heights tie.
            tree, _ = higra.bpt_canonical(
                _higra_graph(graph.one, graph.other, graph.body.shape[1]), self.heights
            )
            is_open[tree.mst_edge_map[: max(graph.body.shape[1] - regions, 0)]] = True
        return self._labels(is_open)

    def _labels(self, is_open: NDArray[np.bool_]) -> NDArray[np.int32]:
        return (self.basins.graph.join(is_open) + 1).astype(np.int32)[self.basins.labels]


def merge(graph: RegionGraph, score: Scorer, limits: Iterable[float]) -> Floats:
    """Each round scores the borders afresh, then merges up to its limit. Return every border's height."""
    heights = np.zeros(len(graph.one))
    # The first borders that still stand, and the present border that each is part of.
    standing: Indices = np.arange(len(graph.one))
    now = standing
    floor = 0.0
    for limit in (*limits, np.inf):
        if not len(standing):
            break
        linkage = graph.average_linkage(score(graph), limit)
        graph, fate = graph.contract(graph.join(linkage <= limit))
        # A border now scored below the last limit must still outlast that round's, and keep its order.
        heights[standing] = np.maximum(linkage, floor + linkage / 1000)[now]
        now = fate[now]
        standing, now, floor = standing[now >= 0], now[now >= 0], limit
    return heights


def _watershed(strength: Floats) -> tuple[Indices, int]:
    height, width = strength.shape
    ridges = Cracks(np.zeros((height, width - 1), np.bool_), np.zeros((height - 1, width), np.bool_))
    tiles = itertools.product(_spans(height), _spans(width)) if strength.size > 1 else ()
    for (rows, seen_rows, own_rows), (columns, seen_columns, own_columns) in tiles:
        seen = strength[seen_rows, seen_columns]
        grid, starts, ends = _pixel_graph(seen.shape)
        values = seen.ravel()
        basins = higra.labelisation_watershed(grid, values[starts] + values[ends]).reshape(seen.shape)
        for whole, part in zip(ridges, Cracks.between(basins), strict=True):
            whole[rows, columns] = part[own_rows, own_columns]
    return ridges.regions()


def _spans(side: int) -> Iterator[tuple[slice, slice, slice]]:
    """Each tile's span, the span that it sees, and its place in that. All see as much, to share a graph."""
    seen = min(_TILE + 2 * _MARGIN, side)
    step = side if seen == side else _TILE
    for start in range(0, side, step):
        first = min(max(start - _MARGIN, 0), side - seen)
        yield (
            slice(start, start + step),
            slice(first, first + seen),
            slice(start - first, start - first + step),
        )


@functools.lru_cache(2)
def _pixel_graph(shape: tuple[int, ...]) -> tuple[Any, Indices, Indices]:
    grid = higra.get_4_adjacency_graph(shape)
    starts, ends = (side.astype(np.intp) for side in grid.edge_list())
    return grid, starts, ends


def _higra_graph(one: Indices, other: Indices, count: int) -> Any:
    graph = higra.UndirectedGraph(count)
    graph.add_edges(one, other)
    return graph


def _distinct_pairs(one: Indices, other: Indices, count: int) -> tuple[Indices, Indices, Indices]:
    """The distinct unordered pairs, and each given pair's place among them: -1 if its two are the same."""
    differs = one != other
    keys = np.minimum(one, other).astype(np.int64) * count + np.maximum(one, other)
    place = np.full(len(keys), -1)
    keys, place[differs] = np.unique(keys[differs], return_inverse=True)
    return keys // count, keys % count, place


def _sum_by(index: Indices, rows: Iterable[Floats], count: int) -> Floats:
    return np.array([np.bincount(index, row, count) for row in rows])
