"""The evaluator's fast parts against slow, well-known ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage import metrics, morphology
from sklearn.metrics import rand_score

from zcode.evaluation.matching import link, match
from zcode.evaluation.regions import Partitions, compare_regions
from zcode.evaluation.thinning import thin
from zcode.segmentation.cracks import Cracks


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (47, 60)])
@pytest.mark.parametrize("blur", [0, 1, 4])
@pytest.mark.parametrize("share", [0.2, 0.6, 1])
def test_thinning_is_scikit_images(shape, blur, share):
    field = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), blur)
    mask = field <= np.quantile(field, share)
    assert_array_equal(thin(mask), morphology.thin(mask))


def best_matching(predicted, human, radius):
    """The size of the largest matching, and its least cost in hundredths of a pixel."""
    distances = cdist(predicted, human)
    costs = np.where(distances <= radius, np.rint(100 * distances), 1e7)
    chosen = costs[linear_sum_assignment(costs)]
    return np.count_nonzero(chosen < 1e7), chosen[chosen < 1e7].sum()


@pytest.mark.parametrize("seed", range(12))
def test_matching_stays_optimal_as_pixels_come_and_go(seed):
    random = np.random.default_rng(seed)
    shape, radius = (23, 31), random.uniform(1, 4.5)
    human = random.random(shape) < 0.12
    field = random.random(shape)
    masks = [(field < share) ^ (random.random(shape) < 0.02) for share in (0, 0.05, 0.12, 0.3, 0.1, 0.13)]
    rank = np.concatenate([[0], np.any(masks, axis=0).cumsum()]).astype(np.int32)
    nodes = np.concatenate([rank[np.flatnonzero(mask)] for mask in masks])
    starts = np.cumsum([0, *map(np.count_nonzero, masks)])

    matched = match(link(rank, np.flatnonzero(human), shape, radius), int(rank[-1]), nodes, starts)

    for mask, found in zip(masks, np.split(matched, starts[1:-1]), strict=True):
        best = best_matching(np.argwhere(mask), np.argwhere(human), radius)
        assert found.sum() == best[0]
        assert best_matching(np.argwhere(mask)[found], np.argwhere(human), radius) == best


def test_region_scores_follow_their_definitions():
    random = np.random.default_rng(1)
    human, labels = random.integers(3, 7, (20, 30)), random.integers(0, 5, (20, 30))
    labels[:12] = human[:12]

    scores = compare_regions([Partitions.of_labels(labels)], [human])

    def overlap(one, other):
        return (one & other).sum() / (one | other).sum()

    covering = sum(
        np.mean(human == region)
        * max(overlap(human == region, labels == label) for label in np.unique(labels))
        for region in np.unique(human)
    )
    assert_allclose(scores.covering, covering)
    assert_allclose(scores.rand, rand_score(human.ravel(), labels.ravel()))
    assert_allclose(scores.variation, metrics.variation_of_information(human, labels).sum())


def test_closed_contours_give_their_regions_and_open_ones_none():
    square = np.pad(np.ones((6, 7), int), 4)
    drawing = Cracks.between(square).draw().astype(np.uint16)
    pieces, groups = Partitions.of_drawing(drawing, 2)
    assert_array_equal(groups[0][pieces], square)
    assert not groups[1].any()

    drawing[3, 5:8] = 0
    assert Partitions.of_drawing(drawing, 2) is None
