"""A CT scan, and recordings of speech."""

import wave
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch

from collatelab.core.errors import UserError
from collatelab.learn.data._files import locate, read_table

RECORDING_CLASSES = ("code word", "letter", "number", "sentence")


def ct_scan() -> np.ndarray:
    """One real CT scan of an abdomen with a stent in the aorta: int16 [256, 128, 128].

    Slice 0 is at the pelvis. The values are as published: 0 to 2,000 in 33 steps. They look
    like Hounsfield units (water is 0, air about -1,000) with everything below 0 raised to 0,
    so no voxel here has the value of air, and 74% of them are exactly 0.
    """
    return _read_scan(locate("ct/stent.npz")).copy()


def ct_slabs(
    count: int = 16, min_depth: int = 50, max_depth: int = 256, *, stride: int = 1, seed: int = 0
) -> list[dict[str, Any]]:
    """`count` runs of consecutive slices, all cut from the one `ct_scan()`. Each is a dict:

    "image"  int16 NumPy array [D, 128, 128], C-contiguous, with D drawn evenly from
             `min_depth` to `max_depth` (256 at most). `stride=4` keeps every fourth row and
             column, which gives [D, 32, 32].
    "label"  1 if the slab's middle is in the upper half of the scan (nearer the head), else 0.
             It says where the slab was cut, and is no diagnosis.

    The same arguments give the same slabs. Slabs overlap, so they cannot test a model.
    """
    scan = _read_scan(locate("ct/stent.npz"))
    if not 1 <= min_depth <= max_depth <= len(scan):
        raise UserError(
            f"The scan has {len(scan)} slices, so ct_slabs needs 1 <= min_depth <= max_depth <= "
            f"{len(scan)}. It was given min_depth={min_depth} and max_depth={max_depth}."
        )
    if count < 0 or stride < 1:
        raise UserError(f"ct_slabs needs count >= 0 and stride >= 1, not {count} and {stride}.")
    random = Random(seed)
    slabs = []
    for _ in range(count):
        depth = random.randint(min_depth, max_depth)
        start = random.randint(0, len(scan) - depth)
        image = scan[start : start + depth, ::stride, ::stride].copy()
        slabs.append({"image": image, "label": int(2 * start + depth > len(scan))})
    return slabs


def recordings() -> list[dict[str, Any]]:
    """96 telephone prompts of up to four seconds, by one speaker, shuffled. Each is a dict:

    "waveform"     float32 [1, T] between -1 and 1: one channel, with time last
    "label"        int, an index into data.RECORDING_CLASSES (24 recordings of each)
    "text"         str, what is said
    "sample_rate"  int, always 8000
    """
    samples = []
    for file, kind, text in read_table(locate("recordings/recordings.tsv")):
        with wave.open(str(locate(f"recordings/{file}"))) as sound:
            levels = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
            samples.append(
                {
                    "waveform": torch.from_numpy(levels[None].astype(np.float32) / 32768),
                    "label": RECORDING_CLASSES.index(kind),
                    "text": text,
                    "sample_rate": sound.getframerate(),
                }
            )
    return samples


@cache
def _read_scan(path: Path) -> np.ndarray:
    with np.load(path) as archive:
        return archive["arr_0"]
