"""Time zcode beside its peers, in one run, and print the tables of docs/speed.md.

    python benchmarks/speed.py --photos BSDS500/images/train [--only operators windows] [--write]

`--write` puts the tables into docs/speed.md. It needs the extras `bench` and `dask`.
"""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import cv2
import numpy as np
import tifffile
from mahotas.features.lbp import lbp_transform
from PIL import Image
from skimage import data
from skimage.feature import local_binary_pattern
from skimage.filters import rank

import zcode
from zcode.coding.operators import MODES, OPERATORS, PAPER_OPERATORS

ROOT = Path(__file__).parent.parent
ZCODE = [sys.executable, "-m", "zcode"]
SCRIPT = [sys.executable, ROOT / "benchmarks/lbp_script.py"]
WITH_PEAK = """
import atexit, zcode.__main__
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
zcode.__main__.launch()
"""


def seconds(work, budget=0.25):
    """The best of as many calls as fit the budget. A slow call is its own warm-up."""
    times, deadline = [], time.perf_counter() + budget
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def rate(image, work):
    return image.size / seconds(lambda: work(image)) / 1e6


def z_rate(image, reduce="max-min", threads=1, **options):
    code = functools.partial(zcode.encode, reduce=reduce, threads=threads, **options)
    code(image)  # Compilation has its own table.
    return rate(image, code)


def lbp(image):
    return local_binary_pattern(image, 8, 1)


@functools.cache
def photograph(*shape):
    """A mosaic of real photographs, none of them enlarged."""
    names = ("camera", "astronaut", "gravel", "brick", "grass", "moon")
    tiles = [np.asarray(Image.fromarray(getattr(data, name)()).convert("L")) for name in names]
    rows, columns = (-(-side // 512) for side in shape)
    mosaic = np.block([[tiles[(y + x) % len(tiles)] for x in range(columns)] for y in range(rows)])
    return np.ascontiguousarray(mosaic[: shape[0], : shape[1]])


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@functools.cache
def lbp_rate():
    return max(rate(photograph(2048, 2048), lbp) for _ in range(2))


def table(header, rows):
    def cell(value):
        return value if isinstance(value, str) else f"{value:,.0f}" if value >= 20 else f"{value:.2g}"

    lines = [header, ["---", *["---:"] * (len(header) - 1)], *([*map(cell, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def operators(_):
    image = photograph(2048, 2048)
    dilate = rate(image, lambda image: cv2.dilate(image, None))
    rates = {op: z_rate(image, op.reduce, pool=op.pool) for op in OPERATORS}
    slowest = min(rates[op] for op in PAPER_OPERATORS)
    cases = {f"`{op.pool} {op.reduce}`{' (paper)' * (op in PAPER_OPERATORS)}": r for op, r in rates.items()}
    cases |= {f"`inter max-min`, mode `{mode}`": z_rate(image, mode=mode) for mode in MODES[1:]}
    peers = {
        "scikit-image LBP(8, 1)": lbp_rate(),
        "mahotas LBP(8, 1)": rate(image[:512], lambda image: lbp_transform(image, 1, 8)),
        "`rank.maximum`": rate(image[:512], lambda image: rank.maximum(image, np.ones((3, 3), bool))),
        "`cv2.dilate`": dilate,
    }
    rows = [(name, r, r / lbp_rate(), r / dilate, f"{slowest / r:.2f}") for name, r in cases.items()]
    rows += [(name, r, r / lbp_rate(), r / dilate, "") for name, r in peers.items()]
    return table(["3×3, 8 bits, 2048²", "Mpx/s", "× LBP", "× dilate", "Time over the paper's slowest"], rows)


def inputs(_):
    image = photograph(2048, 2048)
    deep = image * np.uint16(256) + noise(2048, 2048)
    cases = {
        "noise": (noise(2048, 2048), {}),
        "16 bits": (deep, {}),
        "16 bits, `max-sum`": (deep, {"reduce": "max-sum"}),
        "16 bits, signed": (deep.view(np.int16), {}),
        "32 bits": (deep * np.uint32(65537), {}),
        "float32": (np.float32(image / 255), {}),
        "float64": (image / 255, {}),
        "RGB, each channel": (np.dstack([image, image.T, image[::-1]]), {"channel_axis": -1}),
        "Fortran order": (image.T, {}),
        "every other column": (image[:, ::2], {}),
        "volume 64×256×256, 3×3×3": (image.reshape(64, 256, 256), {}),
        "the same at 16 bits": (deep.reshape(64, 256, 256), {}),
        "signal, 1-D": (image.ravel(), {}),
    }
    rates = {name: z_rate(values, **options) for name, (values, options) in cases.items()}
    return table(
        ["`inter max-min`, 2048² pixels", "Mpx/s", "× LBP"],
        [(n, r, r / lbp_rate()) for n, r in rates.items()],
    )


def sizes(_):
    rows = []
    squares = [(side, side) for side in (64, 256, 1024, 4096, 8192)]
    for shape in [*squares, (100_000, 3), (30_000, 32), (10_000, 100), (3, 100_000)]:
        image = photograph(*shape)
        one, two = z_rate(image), z_rate(image, threads=2)
        peer = rate(image[: max(2**22 // shape[1], 1)], lbp)
        dilate = rate(image, lambda image: cv2.dilate(image, None))
        rows.append((f"{shape[0]:,}×{shape[1]:,}", one, one / peer, one / dilate, f"{two / one:.2f}"))
    return table(["`inter max-min`, 3×3", "Mpx/s", "× LBP", "× dilate", "Two threads over one"], rows)


def windows(_):
    image, rows = photograph(512, 512), []
    cases = [("square", side, image, "") for side in (5, 15, 31, 129, 513, 1025)]
    cases += [("square", side, noise(512, 512), ", noise") for side in (31, 129)]
    cases += [("disk", side, image, "") for side in (7, 31, 129)]
    cases += [
        ("square", side, image * np.uint16(16) + noise(512, 512) // 16, ", 12 bits") for side in (31, 129)
    ]
    for shape, side, values, note in cases:
        cells = zcode.footprint(shape, side)
        window = side if shape == "square" else cells
        rates = [z_rate(values, op.reduce, pool=op.pool, window=window) for op in PAPER_OPERATORS]
        peer = rate(values, lambda values, cells=cells: rank.maximum(values, cells))
        summed = z_rate(values, "sum-sum", window=window)
        rows.append((f"{shape} {side}{note}", min(rates), max(rates), peer, min(rates) / peer, summed))
    header = ["512², Mpx/s", "Slowest of five", "Fastest", "`rank.maximum`", "Slowest × that", "`sum-sum`"]
    return table(header, rows)


def process_seconds(command, runs=5, cold=False):
    """The best time of a whole process, each in a new folder; if `cold`, with an empty compiler cache."""
    times = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return min(times)


def commands(photos):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.png")
        Image.fromarray(photograph(4096, 4096)).save(large, compress_level=1)
        cases = [("`encode`, 512² PNG", "encode", ROOT / "samples/camera.png", "o.png", 7)]
        cases += [("`encode`, 4096² PNG", "encode", large, "o.png", 2)]
        if photos:
            cases += [
                (f"`batch`, {len(list(photos.glob('*.jpg')))} JPEGs", "batch", photos.resolve(), "o", 3)
            ]
        for name, command, source, target, runs in cases:
            ours = process_seconds(
                [*ZCODE, command, source, "-o", target, "--reduce", "max-min"], runs, cold=True
            )
            theirs = process_seconds([*SCRIPT, source, target], runs)
            rows.append((name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}"))
    rows.append(("`--help`", f"{process_seconds([*ZCODE, '--help']):.3f}", "", ""))
    return table(["Whole process, empty cache", "zcode, s", "LBP script, s", "× faster"], rows)


def compilation(_):
    rows = []
    for name, dtype, options in [
        ("3×3, 8 bits", "u1", ""),
        ("3×3, 32 bits, `max-sum`", "u4", "reduce='max-sum', offset=2**20"),
        ("3×3, floats", "f4", "value_range=(0, 1)"),
        ("31×31", "u1", "window=31"),
        ("31×31, `sum-sum`", "u1", "window=31, reduce='sum-sum'"),
    ]:
        code = f"import numpy, zcode; zcode.encode(numpy.ones((2048, 2048), '{dtype}'), {options})"
        command = [sys.executable, "-c", code]
        rows.append(
            (name, f"{process_seconds(command, 1, cold=True):.2f}", f"{process_seconds(command, 2):.2f}")
        )
    return table(["A process that codes 2048² pixels", "First ever, s", "Cached, s"], rows)


def memory(_):
    rows, image = [], photograph(4096, 4096)
    for name, values, options in [
        ("8 bits", image, {}),
        ("16 bits, signed", image.astype(np.int16) - 99, {}),
        ("64 bits", image.astype(np.int64), {}),
        ("volume", image.reshape(256, 256, 256), {}),
        ("129×129", image, {"window": 129}),
    ]:
        zcode.encode(values, **options)
        before = resident("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")
        tracemalloc.start()
        codes = zcode.encode(values, **options)
        # Each count misses something: Numba's buffers, or pages that the allocator had kept.
        peak = max(tracemalloc.get_traced_memory()[1], resident("VmHWM") - before)
        tracemalloc.stop()
        rows.append((name, f"{(peak - codes.nbytes) / (values.nbytes + codes.nbytes):.1%}"))
        del codes
    return table(["4096² pixels, all cores", "Memory beyond input and output"], rows)


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_mib(folder, *arguments):
    command = [sys.executable, "-c", WITH_PEAK, *arguments, "--quiet"]
    return int(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout) / 1024


def batches(_):
    rows = []
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            Image.fromarray(photograph(64, 64)).save(first := Path(folder, "0.png"))
            for index in range(1, count):
                Path(folder, f"{index}.png").write_bytes(first.read_bytes())
            rows.append((f"{count:,} files", peak_mib(folder, "batch", ".", "-o", "coded")))
    return table(["`batch` of 64² PNGs, two jobs", "Peak memory, MiB"], rows)


def streaming(_):
    side, tile, rows = 40_000, 512, []
    source = photograph(3072, 3072)
    starts = [(y % 3072, x % 3072) for y in range(0, side, tile) for x in range(0, side, tile)]
    with tempfile.TemporaryDirectory() as folder:
        tiles = (source[y : y + tile, x : x + tile] for y, x in starts)
        tifffile.imwrite(Path(folder, "a.tif"), tiles, shape=(side, side), dtype="u1", tile=(tile, tile))
        for name, target in [("a.tif", "b.tif"), ("a.tif", "c.zarr"), ("c.zarr", "d.zarr")]:
            start = time.perf_counter()
            peak = peak_mib(folder, "encode", name, "-o", target, "--reduce", "max-min")
            rows.append((f"{name[2:]} to {target[2:]}", time.perf_counter() - start, peak))
            if target == "b.tif":
                Path(folder, target).unlink()
    return table(["40,000×40,000, 8 bits, two cores", "Seconds", "Peak memory, MiB"], rows)


def main():
    sections = {
        f.__name__: f
        for f in (operators, inputs, sizes, windows, commands, compilation, memory, batches, streaming)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs for the batch")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    warnings.filterwarnings("ignore", "Bad rank filter performance")
    page = ROOT / "docs/speed.md"
    for name in arguments.only:
        text = sections[name](arguments.photos)
        print(text, end="\n\n", flush=True)
        if arguments.write:
            page.write_text(re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{text}\n", page.read_text()))


if __name__ == "__main__":
    main()
