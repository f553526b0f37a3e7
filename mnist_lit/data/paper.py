"""Put a line of ink on generated paper, and photograph it badly."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures import LINE_HEIGHT


def photographed(ink: Array, rng: np.random.Generator) -> Array:
    """Grey (LINE_HEIGHT, W), dark on light, from larger ink in 0..255."""
    size = ink.shape[1] * LINE_HEIGHT // len(ink), LINE_HEIGHT

    def clouds(rows: float) -> Array:
        """(LINE_HEIGHT, W) smooth noise. More rows make it finer."""
        shape = round(rows), round(rows * size[0] / size[1]) + 1
        return cv2.resize(rng.standard_normal(shape, np.float32), size)

    is_plain = rng.random() < 0.25  # A drawing, or a clean scan.
    ink = ink if is_plain else np.maximum(ink, _printing(ink.shape, rng))
    dark: Array = cv2.resize(ink, size, interpolation=cv2.INTER_AREA) / np.float32(255)
    if rng.random() < 0.35:
        dark = cv2.GaussianBlur(dark, (0, 0), rng.uniform(0.4, 1))
    elif rng.random() < 0.08:  # A picture of few pixels and two tones.
        dark = (dark > 0.3 * dark.max()).astype(np.float32)
    if rng.random() < 0.5:  # The pen's pressure varies.
        dark *= (1 + rng.uniform(0, 0.35) * clouds(rng.uniform(3, 12))).clip(0.25, 1.3)
    if is_plain:
        return np.asarray(1 - dark.clip(0, 1))
    contrast = rng.uniform(0.25, 0.9)
    grey = 1 - contrast * dark
    grey += contrast * rng.uniform(0, 0.3) ** 2 * clouds(rng.uniform(8, LINE_HEIGHT))
    grey *= 1 + rng.uniform(0, 0.08) * clouds(2)
    if rng.random() < 0.12:  # The edge of a shadow, or of the sheet.
        grey *= 1 - rng.uniform(0.1, 0.5) * (0.5 + rng.uniform(1, 8) * clouds(2)).clip(0, 1)
    return np.asarray(grey)


def _printing(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """What was on the paper before: ruled lines, squares, a cheque's pattern, and specks."""
    (height, width), page = shape, np.zeros(shape, np.uint8)
    uniform, integers = rng.uniform, rng.integers
    if rng.random() < 0.25:
        x = np.linspace(-width / 2, width / 2, 24)
        slope, rise, length, level = uniform(-1, 1), uniform(0, 14), uniform(8, 50), uniform(15, 70)
        offsets = np.arange(-2 * height, 3 * height, uniform(6, 20))[:, None]
        for way in (1, -1)[: integers(1, 3)]:
            y = offsets + way * slope * x + rise * np.sin(x / length + offsets / 40)
            waves = np.stack(np.broadcast_arrays(x + width / 2, y), 2).astype(np.int32)
            cv2.polylines(page, list(waves), False, level, 1)
    if (kind := rng.random()) < 0.35:
        level, pen, tilt = uniform(30, 200), int(rng.choice([1, 1, 2, 3])), rng.normal(0, 0.03)
        step = uniform(18, 90)
        for y in np.arange(uniform(0, step), height, step):
            cv2.line(page, (0, int(y)), (width, int(y + tilt * width)), level, pen)
        for x in np.arange(uniform(0, step), width * (kind < 0.1), step):
            # Faint, since a dark one among the digits would be a 1.
            cv2.line(page, (int(x), 0), (int(x - tilt * height), height), min(level, 110), pen)
    for _ in range(integers(6) * (rng.random() < 0.2)):
        place = int(integers(width)), int(integers(height))
        cv2.circle(page, place, int(integers(0, 2 + (place[1] < height / 2))), uniform(60, 220), -1)
    return page
