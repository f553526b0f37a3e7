"""Digits drawn from jittered strokes, in styles that MNIST's writers seldom used."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.formats.style import ImageStyle
from mnist_lit.pictures.framing import framed

# A style is strokes, parted by "|". A stroke is a smooth curve through points, and a point is two
# digits: x across and y down, each from 0 to 9. Strokes that share a point stay joined at it.
STYLES = (
    (
        "40 12 05 28 59 86 72 40",
        "50 22 16 39 77 83 60 31",
        "30 04 28 68 94 71 20",
        "60 23 27 49 66 72 50 31",
    ),
    (
        "50 49",
        "14 60|60 69",
        "06 70|70 69",
        "22 50|50 59",
        "13 42 60|60 59",
        "22 50|50 59|29 89",
        "13 50|50 59|09 99",
        "07 44 60|60 79",
        "31 60|60 59|39 79",
        "03 70|70 59",
        "14 80|80 49",
        "23 60|60 59",
        "24 50|50 69",
    ),
    (
        "12 40 71 64 19|19 89",
        "21 50 72 56 29 17 36 68 99",
        "11 40 62 46 09|09 38 68 98",
        "23 21 50 72 46 19|19 48 79 98",
        "10 70|70 19|19 89",
    ),
    (
        "11 40 71 63 34|34 75 77 49 18",
        "10 70|70 34|34 75 77 49 08",
        "21 50 62 44|44 66 58 29 08",
        "10 50 62 24|24 65 87 59 19",
    ),
    (
        "40 06|06 86|63 69",
        "60 06|06 96|60 69",
        "10 15|15 75|70 79",
        "20 13 25 54 73|70 69",
        "30 15|15 85|54 59",
        "50 25 07|07 96|65 69",
        "10 14|14 84|84 89",
    ),
    (
        "80 20|20 14|14 53 76 58 19",
        "30 24|24 54 76 59 18|30 90",
        "80 20|20 14|14 74|74 79|79 19",
        "70 31 23 55 67 49 18",
        "20 25|25 55 67 49 08|31 90",
    ),
    (
        "60 23 16 39 68 66 45 17",
        "71 40 13 17 49 77 55 26",
        "50 25 28 59 77 55 26",
        "80 31 05 28 69 86 54 16",
        "40 14 17 49 87 75 46 39",
    ),
    (
        "10 80|80 39",
        "10 80|80 39|25 85",
        "00 70|70 49|15 95",
        "12 10|10 80|80 49",
        "12 10|10 80|80 49|35 85",
        "01 20 41 70|70 54 49|25 85",
        "10 70|70 79",
        "11 70|70 59|36 85",
    ),
    (
        "71 40 11 34 66 68 39 17 35 63 71",
        "40 21 23 44 63 61 40|44 16 18 49 78 76 44",
        "60 30 22 55 67 49 27 45 80",
        "50 31 43 66 58 29 17 44 72 50",
    ),
    (
        "71 40 12 24 54 71|71 69",
        "71 40 12 24 54 71|71 75 68 39 18",
        "71 40 12 24 64 71|71 76 69 29 07",
        "70 30 12 34 63 70|70 55 29",
        "61 30 12 34 62|61 66 58 39 19",
        "81 40 02 24 74|80 89|89 19",
    ),
)
_CANVAS = 96


def drawn_digits(count: int) -> tuple[Array, Array]:
    """Pixels (count, 1, 28, 28) in 0..255, framed as MNIST's are, and labels. Always the same."""
    # A flagged 1 has to be learnt against MNIST's many 7s, so 1 is drawn most often.
    rng, labels = np.random.default_rng(0), np.resize([*range(10), 1, 1], count)
    images = [_drawn(STYLES[label][rng.integers(len(STYLES[label]))], rng) for label in labels]
    return (255 * np.stack(images)[:, None]).round().astype(np.uint8), labels


def _drawn(style: str, rng: np.random.Generator) -> Array:
    slips = rng.normal(0, rng.uniform(0.2, 0.5), (100, 2))  # One for each possible point.
    stretch = np.array([[rng.uniform(0.55, 1.15), 0], [rng.normal(-0.05, 0.14), 1]])
    curves = []
    for stroke in style.split("|"):
        codes = np.array(stroke.split(), int)
        points = np.column_stack(divmod(codes, 10)) + slips[codes] - 4.5
        curves.append((16 * (_CANVAS / 2 + 6 * spline(points) @ stretch)).astype(np.int32))
    canvas = np.zeros((_CANVAS, _CANVAS), np.uint8)
    cv2.polylines(canvas, curves, False, 255, int(rng.integers(3, 10)), cv2.LINE_AA, shift=4)
    return framed(canvas / np.float32(255), (28, 28), ImageStyle(), thickens=False)


def spline(points: Array) -> Array:
    """A Catmull-Rom spline through the points (n, dimensions)."""
    padded, t = np.vstack([points[:1], points, points[-1:]]), np.linspace(0, 1, 6)[:, None, None]
    a, b, c, d = (padded[n : n + len(points) - 1] for n in range(4))
    curve = b + t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))) / 2
    return np.asarray(curve).swapaxes(0, 1).reshape(-1, points.shape[1])
