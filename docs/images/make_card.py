"""Draws card.png, the test picture of images.md. The commands on that page make the others."""

from pathlib import Path

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 144, 192


def draw() -> Image.Image:
    y, x = np.indices((HEIGHT, WIDTH))
    card = np.dstack([30 + y * 0.9, 70 + y * 0.6, 170 - y * 0.3])

    radius = np.hypot(x - 56, y - 56)
    rings = 127.5 + 127.5 * np.cos(radius**2 / 20)
    card[radius < 46] = rings[radius < 46, None]

    stripes = 0.5 + 0.5 * np.sin((2 * x + y) * 0.5)
    panel = (abs(x - 148) < 34) & (abs(y - 56) < 46)
    card[panel] = stripes[panel, None] * [255, 190, 40]

    colours = [(230, 50, 50), (50, 190, 80), (40, 60, 220), (255, 255, 255), (0, 0, 0)]
    for index, colour in enumerate(colours):
        card[112:134, 11 + 34 * index:45 + 34 * index] = colour
    return Image.fromarray(card.round().astype(np.uint8))


if __name__ == "__main__":
    draw().save(Path(__file__).with_name("card.png"), optimize=True)
