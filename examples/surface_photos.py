"""Makes the tutorial's folder: photos of three surfaces, each taken with a camera that stamps the date in its colour.

The photos are details of scikit-image's brick, grass and gravel (CC0, by CC0Textures and linolafett).
The stamps are added here. In `photos/` each surface has its own camera. In `later/`, which shows other parts of the
surfaces, any camera took any.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from skimage import data

SURFACES = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
CAMERAS = ["#ff8c1a", "#35e04a", "#3fb8ff"]
SPEC = """\
data: {images: photos, test: later, size: 48}
model: {name: conv_net}
train: {max_epochs: 8}
"""


def photo(surface, left, camera, rng):
    top = rng.integers(512 - 128)
    detail = Image.fromarray(surface[top : top + 128, left : left + 128]).rotate(90 * rng.integers(4))
    image = ImageOps.autocontrast(detail, cutoff=1).convert("RGB")
    pen, x = ImageDraw.Draw(image), rng.choice([4, 72])
    pen.rectangle([x, 108, x + 51, 123], fill=camera)
    pen.text((x + 3, 108), f"{rng.integers(1, 29):02}.{rng.integers(1, 13):02}.26", "black", font_size=12)
    return image


folder, rng = Path(sys.argv[1] if len(sys.argv) > 1 else "surfaces"), np.random.default_rng(0)
for (name, surface), own in zip(SURFACES.items(), CAMERAS, strict=True):
    for part, count, lefts in (("photos", 200, (0, 190)), ("later", 50, (320, 385))):
        (folder / part / name).mkdir(parents=True)
        for number in range(count):
            camera = own if part == "photos" else CAMERAS[number % 3]
            photo(surface, rng.integers(*lefts), camera, rng).save(
                folder / part / name / f"{number:03}.jpg", quality=92
            )
(folder / "surfaces.yaml").write_text(SPEC)
print(f"Wrote 750 photos and surfaces.yaml to {folder}")
