"""Train the scorer that orders the merges in `zcode.segmentation.learned`."""

import numpy as np
import torch
from common import Example
from scipy import ndimage
from torch.nn import functional

from zcode.segmentation import learned
from zcode.segmentation.cues import Contrast, to_lab
from zcode.segmentation.hierarchy import Basins, RegionGraph, merge
from zcode.segmentation.network import Weights

HIDDEN, STEPS, BATCH = 24, 2500, 1024
NEAR = 2.5  # pixels


def with_truth(basins: Basins, example: Example) -> RegionGraph:
    """Add a last sum to each border: how much of it runs near the average human's boundaries."""
    near = np.mean(
        [ndimage.distance_transform_edt(~human.boundary) <= NEAR for human in example.humans], axis=0
    )
    agreed = np.bincount(basins.border_of, basins.cracks.pick(near)[0])
    return basins.graph._replace(border=np.vstack([basins.graph.border, agreed]))


def borders_met(graphs: list[RegionGraph], weights: Weights | None) -> np.ndarray:
    """Every border of every round under the scorer so far: its features, length and truth."""
    rows = []

    def record(graph: RegionGraph) -> np.ndarray:
        length, agreed = graph.border[0], graph.border[-1]
        graph = graph._replace(border=graph.border[:-1])
        rows.append(
            np.column_stack([learned.border_features(graph), length, agreed / length]).astype(np.float32)
        )
        return learned.score_borders(graph, weights) if weights else graph.border[1] / length

    for graph in graphs:
        merge(graph, record, learned.ROUNDS)
    return np.concatenate(rows)


def fit_scorer(rows: np.ndarray, random: np.random.Generator) -> Weights:
    """One hidden layer corrects the logit of the border's mean strength. Long borders count more."""
    features, length, truth = (
        torch.from_numpy(rows[:, :-2]),
        rows[:, -2].astype(float),
        torch.from_numpy(rows[:, -1]),
    )
    mean, scale = features.mean(0), features.std(0)
    hidden, output = torch.nn.Linear(len(mean), HIDDEN), torch.nn.Linear(HIDDEN, 1)
    optimizer = torch.optim.AdamW([*hidden.parameters(), *output.parameters()], weight_decay=0.05)
    for step, batch in enumerate(random.choice(len(rows), (STEPS, BATCH), p=length / length.sum())):
        logits = features[batch, 0] + output(hidden((features[batch] - mean) / scale).relu())[:, 0]
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(logits, truth[batch]).backward()
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
        optimizer.step()
    arrays = {
        "merge.hidden": (hidden.weight / scale).T,
        "merge.hidden_bias": hidden.bias - hidden.weight @ (mean / scale),
        "merge.output": output.weight[0],
        "merge.output_bias": output.bias,
    }
    return {name: array.detach().half().float().contiguous().numpy() for name, array in arrays.items()}


def fit_merging(examples: list[Example], contrast: Contrast, network: Weights, seed: int) -> Weights:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    graphs = [
        with_truth(learned.find_basins(to_lab(each.image), 1, contrast, network), each) for each in examples
    ]
    # The second fit sees the regions that the first one makes.
    first = fit_scorer(borders_met(graphs, None), random)
    return fit_scorer(borders_met(graphs, first), random)
