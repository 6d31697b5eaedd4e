"""Time forward plus backward of Z pooling beside max pooling, and print a Markdown table.

python benchmarks/pooling/speed.py [--threads 1] [--device cuda] [--compile] [--only 2x2]
"""

import argparse
import statistics
import time

import torch
from torch import nn

import zcode.nn

IMAGES, VOLUMES = (8, 32, 144, 160), (2, 16, 60, 72, 80)
#: Shape, dtype, kernel_size, stride, padding.
CASES = [
    (IMAGES, torch.float32, 2, 2, 0),
    (IMAGES, torch.float32, 3, 1, 1),
    (IMAGES, torch.float32, 9, 1, 4),
    (IMAGES, torch.bfloat16, 2, 2, 0),
    (IMAGES, torch.float16, 2, 2, 0),
    ((8, 64, 112, 112), torch.float32, 3, 2, 1),
    ((32, 256, 14, 14), torch.float32, 2, 2, 0),
    ((1, 8, 28, 28), torch.float32, 2, 2, 0),
    (VOLUMES, torch.float32, 2, 2, 0),
    (VOLUMES, torch.float32, 3, 1, 1),
]


def milliseconds(layers, maps, budget):
    """The median time of each layer. They take turns, so that both meet the same machine."""
    maps.requires_grad_()
    gradient = torch.ones_like(layers[-1](maps))

    def once(layer):
        start = time.perf_counter()
        torch.autograd.grad(layer(maps), maps, gradient)
        if maps.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    rounds = max(3, min(500, int(budget / sum(map(once, layers)))))
    times = [[once(layer) for layer in layers] for _ in range(rounds)]
    return [1000 * statistics.median(column) for column in zip(*times, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true", help="run Z pooling under torch.compile")
    parser.add_argument("--reduce", default="max-max")
    parser.add_argument("--gradient", default="center")
    parser.add_argument("--only", default="", help="keep the rows that hold this text")
    parser.add_argument("--seconds", type=float, default=0.3, help="to spend on each comparison")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    print("| Input | Window | Max, ms | Z, ms | Ratio | channels_last: max, ms | Z, ms | Ratio |")
    print("| --- | --- |" + " ---: |" * 6)
    for shape, dtype, size, stride, padding in CASES:
        dimensions = len(shape) - 2
        label = (
            f"| {'×'.join(map(str, shape))} {str(dtype).removeprefix('torch.')} "
            f"| {'×'.join([str(size)] * dimensions)} stride {stride} |"
        )
        if arguments.only.replace("x", "×") not in label:
            continue
        ours = getattr(zcode.nn, f"ZPool{dimensions}d")(
            size, stride, padding, reduce=arguments.reduce, gradient=arguments.gradient
        )
        if arguments.compile:
            torch.compiler.reset()
            ours = torch.compile(ours, fullgraph=True)
        layers = getattr(nn, f"MaxPool{dimensions}d")(size, stride, padding), ours
        maps = torch.randn(shape, device=arguments.device).relu().to(dtype)
        for layout in torch.contiguous_format, (torch.channels_last, torch.channels_last_3d)[dimensions - 2]:
            peer, z = milliseconds(layers, maps.clone(memory_format=layout), arguments.seconds)
            label += f" {peer:.3g} | {z:.3g} | {peer / z:.1f}× |"
        print(label, flush=True)


if __name__ == "__main__":
    main()
