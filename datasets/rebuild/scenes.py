"""Rebuild datasets/scenes. SOURCE holds the unpacked Debian package dataset-fashion-mnist."""

import gzip
from pathlib import Path
from random import Random

import contourpy
import numpy as np
from coco import CocoFolder, Polygon, rasterise
from common import DATASETS, debian_licence, source_argument
from PIL import Image, ImageOps

from collatelab.core.files import write_whole

# In the order of Fashion-MNIST's labels. The ids have gaps, as COCO's do.
CATEGORIES = {
    "t-shirt": 1, "trousers": 2, "pullover": 3, "dress": 5, "coat": 6,
    "sandal": 10, "shirt": 11, "trainer": 14, "bag": 20, "ankle boot": 27,
}  # fmt: skip
COLOURS = {
    "red": (225, 50, 50), "green": (50, 170, 80), "blue": (60, 110, 235),
    "yellow": (235, 200, 30), "purple": (160, 70, 200),
}  # fmt: skip
SIDE = 28
CELL_FILL = (0.55, 0.95)

Wardrobe = dict[str, np.ndarray]
Square = tuple[int, int, int]  # left, top, side


def read_wardrobe(source: Path, split: str) -> Wardrobe:
    """Each category's pictures."""

    def read(name: str, header: int) -> np.ndarray:
        path = source / f"usr/share/datasets/fashion-mnist/{split}-{name}-ubyte.gz"
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    pictures, labels = read("images-idx3", 16).reshape(-1, SIDE, SIDE), read("labels-idx1", 8)
    return {name: pictures[labels == label] for label, name in enumerate(CATEGORIES)}


def trace(picture: np.ndarray) -> list[np.ndarray]:
    """The corners of the outer edge of each sizeable piece of a garment, from 0 to 1."""
    inside = np.pad(picture > 20, 1).astype(float)
    pieces, offsets = contourpy.contour_generator(z=inside, fill_type="OuterOffset").filled(0.5, 2)
    rings = sorted((p[: o[1] - 1] for p, o in zip(pieces, offsets)), key=len, reverse=True)
    outlines = []
    for ring in [rings[0], *(ring for ring in rings[1:] if len(ring) >= 16)]:
        before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
        turns = before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]
        outlines.append((ring[turns] - 0.5) / SIDE)
    return outlines


def paste(scene: Image.Image, picture: np.ndarray, colour: str, where: Square) -> list[Polygon]:
    """Draw a garment through its own outline, so that the annotation is exact."""
    left, top, side = where
    polygons = [(ring * side + (left, top)).round(1).ravel().tolist() for ring in trace(picture)]
    grey = Image.fromarray(picture).resize((side, side), Image.Resampling.BICUBIC)
    tint = COLOURS[colour]
    layer = Image.new("RGB", scene.size)
    layer.paste(ImageOps.colorize(grey, tuple(c // 3 for c in tint), tint), (left, top))
    scene.paste(layer, mask=Image.fromarray(rasterise(polygons, scene.size) * 255))
    return polygons


def free_squares(random: Random, size: tuple[int, int]) -> list[Square]:
    """Places that do not overlap, one in each cell of a grid, in a random order."""
    cell = min(size) // random.choice([2, 2, 3])
    columns, rows = size[0] // cell, size[1] // cell
    width, height = size[0] // columns, size[1] // rows
    squares = []
    for row, column in np.ndindex(rows, columns):
        side = int(cell * random.uniform(*CELL_FILL))
        left = column * width + random.randint(0, width - side)
        squares.append((left, row * height + random.randint(0, height - side), side))
    random.shuffle(squares)
    return squares


def heap(random: Random, square: Square) -> list[Square]:
    left, top, side = square
    small = side // 2
    return [
        (left + random.randint(0, small), top + random.randint(0, small), small) for _ in range(6)
    ]


def phrase(category: str, colour: str | None, crowd: bool) -> str:
    words = f"{colour} {category}" if colour else category
    if crowd:
        return f"a heap of {words}" + {"trousers": "", "dress": "es"}.get(category, "s")
    if category == "trousers":
        return words
    return ("an " if words[0] in "aeiou" else "a ") + words


def caption(phrases: list[str]) -> str:
    *others, last = phrases or ["an empty background"]
    return (f"{', '.join(others)} and {last}" if others else last).capitalize() + "."


def compose(
    wardrobe: Wardrobe, description: str, count: int, sides: tuple[int, int], seed: int
) -> CocoFolder:
    """Of the scenes, every 12th is empty, every 15th has a crowd and every 25th is grey."""
    random = Random(seed)
    coco = CocoFolder(description, ["MIT"], CATEGORIES)
    for index in range(count):
        size = (random.randint(*sides), random.randint(*sides))
        corners = bytes(random.randint(185, 245) for _ in range(3 * 3 * 3))
        scene = Image.frombytes("RGB", (3, 3), corners).resize(size, Image.Resampling.BICUBIC)
        empty, crowded, grey = index % 12 == 2, index % 15 == 1, index % 25 == 3
        wanted = 0 if empty else random.choice([1, 1, 2, 2, 3, 3, 4, 5, 7])
        objects, phrases = [], []
        for square in free_squares(random, size)[:wanted]:
            category, colour = random.choice(list(CATEGORIES)), random.choice(list(COLOURS))
            crowd = crowded and not objects
            polygons = []
            for place in heap(random, square) if crowd else [square]:
                picture = wardrobe[category][random.randrange(len(wardrobe[category]))]
                polygons += paste(scene, picture, colour, place)
            objects.append((category, polygons, crowd))
            phrases.append(phrase(category, None if grey else colour, crowd))
        image_id = 100 + 3 * index
        scene = scene.convert("L") if grey else scene
        coco.add_image(image_id, f"{image_id:06}.jpg", scene, caption(phrases))
        for thing in objects:
            coco.add_object(*thing)
    return coco


def write(coco: CocoFolder, source: Path, name: str) -> None:
    coco.write(DATASETS / name)
    licence = debian_licence(source, "dataset-fashion-mnist", "Expat")
    write_whole(DATASETS / name / "LICENCE.txt", licence)


def main() -> None:
    source = source_argument(__doc__)
    description = "Scenes composed from Fashion-MNIST"
    coco = compose(read_wardrobe(source, "train"), description, 320, (160, 400), seed=0)
    write(coco, source, "scenes")


if __name__ == "__main__":
    main()
