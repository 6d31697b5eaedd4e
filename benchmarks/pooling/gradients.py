"""Compare the gradients of Z pooling by validation accuracy on two small KTH-TIPS tasks.

python benchmarks/pooling/gradients.py KTH_TIPS_FOLDER RESULTS.json

Finished runs are kept in RESULTS.json, so an interrupted comparison resumes.
"""

import argparse
import functools
import itertools
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import stats
from torch import nn

from zcode.nn import ZPool2d

SIDE, BATCH, STEPS, CLASSES = 32, 16, 400, 10
REDUCTIONS = ("max-max", "max-min")
POOLINGS = {"max": nn.MaxPool2d} | {
    f"{reduce} {gradient}": functools.partial(ZPool2d, reduce=reduce, gradient=gradient)
    for reduce in REDUCTIONS
    for gradient in ("center", "shared")
}


def load(folder):
    """Training and validation images, as (material, image, 64, 64). Every fourth image validates."""
    materials = sorted({path.parent for path in folder.rglob("*.png")})
    images = np.float32(
        [
            [Image.open(path).convert("L").resize((64, 64)) for path in sorted(material.glob("*.png"))]
            for material in materials
        ]
    )
    images = (images - images.mean()) / images.std()
    validates = np.arange(images.shape[1]) % 4 == 3
    return images[:, ~validates], images[:, validates]


def crops(images, rng, count):
    labels = rng.integers(CLASSES, size=count)
    chosen = rng.integers(images.shape[1], size=count)
    corners = rng.integers(images.shape[-1] - SIDE + 1, size=(count, 2))
    cut = [
        images[m, i, y : y + SIDE, x : x + SIDE] for m, i, (y, x) in zip(labels, chosen, corners, strict=True)
    ]
    return torch.from_numpy(np.stack(cut))[:, None], torch.from_numpy(labels)


def mosaics(images, rng, count):
    """A disk of one material on another, labelled pixel by pixel."""
    (disk, disk_label), (ground, ground_label) = crops(images, rng, count), crops(images, rng, count)
    y, x, radius = rng.uniform(SIDE / 4, (3 * SIDE / 4, 3 * SIDE / 4, SIDE / 2), (count, 1, 1, 3)).T
    rows, columns = np.ogrid[:SIDE, :SIDE]
    inside = torch.from_numpy(np.hypot(rows - y.T, columns - x.T) < radius.T)
    labels = torch.where(inside, disk_label[:, None, None], ground_label[:, None, None])
    return torch.where(inside[:, None], disk, ground), labels


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


def classifier(pooling):
    layers = [block(1, 16), pooling(3, 2, 1), block(16, 32), pooling(3, 2, 1), block(32, 32)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, CLASSES))


class UNet(nn.Module):
    def __init__(self, pooling):
        super().__init__()
        self.pool = pooling(2)
        self.down = nn.ModuleList([block(1, 8), block(8, 16)])
        self.bottom = nn.Sequential(block(16, 32), block(32, 16))
        self.up = nn.ModuleList([block(32, 8), block(16, 16)])
        self.head = nn.Conv2d(16, CLASSES, 1)

    def forward(self, maps):
        skips = []
        for layer in self.down:
            skips.append(layer(maps))
            maps = self.pool(skips[-1])
        maps = self.bottom(maps)
        for layer in self.up:
            maps = layer(torch.cat([nn.functional.interpolate(maps, scale_factor=2), skips.pop()], 1))
        return self.head(maps)


TASKS = {"U-Net": (UNet, mosaics), "classifier": (classifier, crops)}


def accuracy(task, pooling, seed, training, validation):
    build, sample = TASKS[task]
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    model = build(POOLINGS[pooling]).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEPS)
    for _ in range(STEPS):
        images, labels = sample(training, rng, BATCH)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()
        schedule.step()
    model.eval()
    rng = np.random.default_rng(2**32)
    with torch.no_grad():
        batches = (sample(validation, rng, 50) for _ in range(20))
        return float(np.mean([(model(x).argmax(1) == y).float().mean() for x, y in batches]))


def interval(gains):
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    return f"shared - center {np.mean(gains):+.3f} (95%: {low:+.3f} to {high:+.3f})"


def report(results, seeds):
    gains = []
    for task in TASKS:
        scores = {
            name: np.array([results[f"{task}, {name}, {s}"] for s in range(seeds)]) for name in POOLINGS
        }
        for name, values in scores.items():
            print(f"{task:10} {name:15} {values.mean():.3f} ± {values.std(ddof=1):.3f}")
        for reduce in REDUCTIONS:
            gains.append(scores[f"{reduce} shared"] - scores[f"{reduce} center"])
            print(f"{task:10} {reduce} {interval(gains[-1])}")
    print(f"overall, averaged within each seed: {interval(np.mean(gains, axis=0))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    data = load(arguments.data)
    results = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    for seed, task, pooling in itertools.product(range(arguments.seeds), TASKS, POOLINGS):
        if (key := f"{task}, {pooling}, {seed}") not in results:
            results[key] = accuracy(task, pooling, seed, *data)
            arguments.results.write_text(json.dumps(results, indent=1))
            print(f"{key}: {results[key]:.3f}", flush=True)
    report(results, arguments.seeds)


if __name__ == "__main__":
    main()
