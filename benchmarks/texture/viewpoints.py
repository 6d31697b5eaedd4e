"""Texture sets seen under strong random rotation, zoom, perspective, lighting, focus and noise."""

from pathlib import Path

import cv2
import numpy as np

TILE = 512


def view(rng, albedo, height, side, octaves):
    """A photograph of a surface, whose zoom is within `octaves` of 1."""
    # Rendered at twice the size, so that shrinking does not alias.
    turn, lean = rng.uniform(0, 2 * np.pi, 2)
    zoom, tilt = 2 * 2 ** rng.uniform(-octaves, octaves), rng.uniform(0, np.radians(50))
    to_middle = np.array([[1, 0, -side], [0, 1, -side], [0, 0, 1]])
    slant = np.array([[1 / np.cos(tilt), 0, 0], [0, 1, 0], [np.sin(tilt) / (4 * side), 0, 1]])
    y, x = rng.uniform(0.3, 0.7, 2) * albedo.shape
    place = np.array([[1 / zoom, 0, x], [0, 1 / zoom, y], [0, 0, 1]])
    to_surface = place @ _rotation(turn) @ slant @ _rotation(lean) @ to_middle

    light, lowness = rng.uniform(0, 2 * np.pi), rng.uniform(0.3, 1.3)
    dx, dy = (cv2.Sobel(height, -1, *order, scale=1 / 8) for order in [(1, 0), (0, 1)])
    facing = 1 + np.float32(lowness * np.cos(light)) * dx + np.float32(lowness * np.sin(light)) * dy
    lit = albedo * (0.15 + np.maximum(facing, 0) / np.sqrt(1 + dx * dx + dy * dy))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    large = cv2.warpPerspective(lit, to_surface, (2 * side,) * 2, flags=flags, borderMode=cv2.BORDER_REFLECT)
    image = cv2.resize(large, (side, side), interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, 0.9))

    ramp = np.linspace(-1, 1, side)
    image = image * (1 + rng.uniform(-0.25, 0.25) * ramp + rng.uniform(-0.25, 0.25) * ramp[:, None])
    image = (image / image.mean()) ** rng.uniform(0.7, 1.3) * rng.uniform(70, 150)
    return np.rint(image + rng.normal(0, rng.uniform(0.5, 2), image.shape)).clip(0, 255).astype(np.uint8)


def _rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def _evenest_patch(path, side=208):
    """How unevenly textured a photograph's best square is, and that square."""
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.float32)
    detail = np.log(cv2.blur(abs(image - cv2.GaussianBlur(image, (0, 0), 3)), (41, 41)) + 0.5)

    def unevenness(window):
        energy, grey = detail[window][::8, ::8], image[window][::8, ::8]
        return energy.std() + max(1.5 - energy.mean(), 0) + grey.mean(0).std() / 99 + grey.mean(1).std() / 99

    tops, lefts = (range(0, length - side, 24) for length in image.shape)
    best = min((np.s_[y : y + side, x : x + side] for y in tops for x in lefts), key=unevenness)
    return unevenness(best), image[best] + 8


def photographs(folder, seed, classes=40, views=20, side=128):
    """A class for each of the most evenly textured squares in a folder of JPEG photographs."""
    rng = np.random.default_rng(seed)
    patches = sorted(map(_evenest_patch, sorted(Path(folder).glob("*.jpg"))), key=lambda found: found[0])
    images = []
    for _, patch in patches[:classes]:
        height = cv2.GaussianBlur(patch, (0, 0), 1.2) / patch.std() * 0.6
        images += [view(rng, patch, height, side, 0.75) for _ in range(views)]
    return images, np.repeat(np.arange(classes), views)


def _field(rng):
    """A random pattern of unit variance: cells, grains, a weave, or shaped noise."""
    kind, size = rng.integers(6), 2 ** rng.uniform(2.3, 4.3)
    if kind == 0:
        field = cv2.distanceTransform(np.uint8(rng.random((TILE, TILE)) > size**-2), cv2.DIST_L2, 5)
        field *= rng.choice([-1, 1])
    elif kind == 1:
        field, stretch = np.zeros((TILE, TILE), np.float32), rng.uniform(1, 4)
        for x, y, angle, grey, length in rng.random((int(4 * (TILE / size) ** 2), 5)):
            axes = np.array([stretch, 1 / stretch]) ** 0.5 * size * (0.4 + length)
            cv2.ellipse(field, ((x * TILE, y * TILE), axes, angle * 180), grey, -1)
    else:
        u, v = np.fft.fftfreq(TILE)[:, None], np.fft.rfftfreq(TILE)
        if kind == 2:
            width = rng.uniform(0.05, 0.2) / size
            gain = np.exp(-(np.hypot(abs(u) - 1 / size, v) ** 2) / width**2)
            gain += rng.random() * np.exp(-(np.hypot(u, v - rng.uniform(0.7, 1.4) / size) ** 2) / width**2)
        else:
            frequency = np.hypot(u * rng.choice([1, 1, 2, 4]), v) * size * 2
            gain = frequency / (1 + frequency ** rng.uniform(2.2, 4))
        field = np.fft.irfft2(gain * np.fft.rfft2(rng.normal(size=(TILE, TILE))))
        field /= field.std()
        if kind == 4:
            field = np.tanh(3 * (field - rng.uniform(-1.3, 1.3)))
        if kind == 5:
            field = abs(field) * rng.choice([-1, 1])
    return np.float32((field - field.mean()) / field.std())


def surfaces(seed, classes=40, views=20, side=160):
    """A class for each of some random rough surfaces, which cast shading as the light moves."""
    rng = np.random.default_rng(seed)
    images = []
    for _ in range(classes):
        shape, paint = _field(rng), _field(rng)
        height = cv2.GaussianBlur(shape + paint * rng.uniform(0, 0.4), (0, 0), 0.8) * rng.uniform(0.5, 2.5)
        albedo = np.exp(shape * rng.uniform(0, 0.3) + paint * rng.uniform(0, 0.2))
        images += [view(rng, albedo, height, side, 1) for _ in range(views)]
    return images, np.repeat(np.arange(classes), views)
