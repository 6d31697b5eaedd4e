"""BraTS's three nested regions, their label numbers, and how a segmentation is scored.

Inside this package a voxel holds its *rank*: how many of the regions contain it. Region `i` is `rank > i`.
"""

import numpy as np
from numpy.typing import NDArray

from zcode.errors import InputError

REGIONS = ("whole", "core", "enhancing")
MEASURES = ("dice", "recall", "precision")

Ranks = NDArray[np.uint8]
Scores = dict[str, dict[str, float]]


def to_ranks(labels: NDArray[np.float32], name: str) -> tuple[Ranks, int | None]:
    """Return ranks, and the number that marks enhancing tumour (4 until 2021, then 3) if there is any."""
    used = set(np.unique(labels[labels != 0]).tolist())
    if not (used <= {1, 2, 4} or used <= {1, 2, 3}):
        listed = ", ".join(f"{label:g}" for label in sorted(used)[:8])
        raise InputError(f"{name}: the labels include {listed}; BraTS uses 1, 2 and either 3 or 4")
    enhancing = next((label for label in (3, 4) if label in used), None)
    return np.array([0, 2, 1, 3, 3], np.uint8)[labels.astype(np.uint8)], enhancing


def to_labels(ranks: Ranks, enhancing: int) -> NDArray[np.uint8]:
    return np.array([0, 2, 1, enhancing], np.uint8)[ranks]


def decide(probabilities: NDArray[np.float32]) -> Ranks:
    """Threshold ``(region, ...)`` probabilities; a region counts only inside the one before it."""
    return np.logical_and.accumulate(probabilities > 0.5).sum(axis=0, dtype=np.uint8)


def score(found: Ranks, truth: Ranks) -> Scores:
    """Dice, recall and precision of each region. 0/0 is 1 where both masks are empty, and otherwise 0."""
    scores = {}
    for index, region in enumerate(REGIONS):
        ours, theirs = found > index, truth > index
        hits, claimed, present = (int(np.count_nonzero(mask)) for mask in (ours & theirs, ours, theirs))
        totals = ((claimed + present) / 2, present, claimed)
        scores[region] = {
            measure: hits / total if total else float(claimed == present)
            for measure, total in zip(MEASURES, totals, strict=True)
        }
    return scores


def mean_scores(patients: list[Scores]) -> Scores:
    return {
        region: {measure: float(np.mean([one[region][measure] for one in patients])) for measure in MEASURES}
        for region in REGIONS
    }


def tabulate(scores: Scores) -> str:
    rows = [f"{'region':<10}" + "".join(f"{measure:>10}" for measure in MEASURES)]
    rows += [f"{name:<10}" + "".join(f"{scores[name][m]:>10.3f}" for m in MEASURES) for name in REGIONS]
    return "\n".join(rows)
