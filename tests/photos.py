"""Draw MNIST test digits as people photograph them."""

from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mnist_lit.sources.idx import BUNDLED_MNIST, find_splits, read_idx

KINDS = ("paper", "ruled", "squared", "chalk", "printed", "cropped", "clear", "12-megapixel")
FONTS = [
    Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{name}.ttf"
    for name in ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "STIXGeneral", "cmss10", "cmr10")
]
HEIGHT, WIDTH = 720, 540


def handwriting(digit, rng):
    """Ink coverage (HEIGHT, WIDTH): the digit enlarged, with strokes of a random weight."""
    side = int(rng.integers(180, 480))
    large = cv2.resize(digit / digit.max(), (side, side), interpolation=cv2.INTER_CUBIC)
    depth = cv2.distanceTransform((large > 0.4).astype(np.uint8), cv2.DIST_L2, 5)
    ridge = cv2.dilate(depth, np.ones((side // 14,) * 2))
    strokes = (depth > rng.uniform(0, 0.55) * ridge).astype(np.float32)
    top, left = rng.integers(HEIGHT - side), rng.integers(WIDTH - side)
    return np.pad(
        cv2.blur(strokes, (3, 3)), ((top, HEIGHT - side - top), (left, WIDTH - side - left))
    )


def print_digit(label, rng):
    font = ImageFont.truetype(FONTS[rng.integers(len(FONTS))], int(rng.integers(150, 400)))
    picture = Image.new("L", (WIDTH, HEIGHT))
    ImageDraw.Draw(picture).text(
        rng.uniform(0.35, 0.65, 2) * (WIDTH, HEIGHT), str(label), 255, font, "mm"
    )
    return np.asarray(picture) / 255


def ruling(squared, rng):
    """Line coverage of a page that is photographed slightly askew."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    angle, gap, weight = np.radians(rng.uniform(-5, 5)), rng.uniform(35, 90), rng.uniform(1, 2.2)
    across, down = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
    to_line = np.abs((across + rng.uniform(0, gap)) % gap - gap / 2)
    # Ruled paper has a margin line instead.
    to_other = np.abs(down % gap - gap / 2) if squared else np.abs(down - rng.uniform(30, 90))
    return np.clip(weight + 0.5 - np.minimum(to_line, to_other), 0, 1)


def draw(kind, digit, label, rng):
    ink = print_digit(label, rng) if kind == "printed" else handwriting(digit, rng)
    if kind == "clear":
        picture = Image.new("RGBA", (WIDTH, HEIGHT), str(rng.choice(["white", "black", "blue"])))
        picture.putalpha(Image.fromarray((255 * ink).astype(np.uint8)))
        return picture
    if kind == "cropped":
        left, top, across, down = cv2.boundingRect((ink > 0).astype(np.uint8))
        ink = np.pad(ink[top : top + down, left : left + across], rng.integers(4, 30))

    def clouds(cells):
        return cv2.resize(
            rng.uniform(-1, 1, (cells, cells)), ink.shape[::-1], interpolation=cv2.INTER_CUBIC
        )

    if kind == "chalk":
        grain = np.clip(rng.uniform(0.3, 1.4, ink.shape) + 0.2 * clouds(90), 0, 1)
        grey = rng.uniform(35, 80) + 12 * clouds(7) + rng.uniform(110, 160) * ink * grain
    else:
        grey = rng.uniform(160, 220) * (1 + 0.15 * clouds(3))
        if kind in ("ruled", "squared"):
            grey = grey * (1 - rng.uniform(0.15, 0.55) * ruling(kind == "squared", rng))
        grey = grey * (1 - rng.uniform(0.55, 0.9) * ink)
    grey = grey + rng.normal(0, 4, ink.shape)
    picture = Image.fromarray(grey.clip(0, 255).astype(np.uint8))
    return (picture.resize((3000, 4000)) if kind == "12-megapixel" else picture).convert("RGB")


def write_photos(folder, kind, count, seed=0, split="test"):
    """Write the first digits of a split as pictures, and return their paths and labels."""
    images, rng = read_idx(find_splits(BUNDLED_MNIST)[split]), np.random.default_rng(seed)
    labels = images.labels.codes[:count].tolist()
    paths = [folder / f"{kind}_{n}.{'png' if kind == 'clear' else 'jpg'}" for n in range(count)]
    for path, digit, label in zip(paths, images.pixels[:, 0], labels, strict=False):
        draw(kind, digit, label, rng).save(path, quality=85, compress_level=1)
    return paths, [str(label) for label in labels]
