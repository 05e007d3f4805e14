"""What an audit of large images costs. Run each case in a process of its own, on Linux.

python benchmarks/audit_cost.py images    8 float32 images of up to 800 x 1333, padded
python benchmarks/audit_cost.py grey      5,000 images of 224 x 224, one grey, in a full scan
"""

import resource
import sys
import time
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from collatelab import audit


def padded(batch: list[Any]) -> Any:
    height, width = (max(image.shape[dim] for image, _ in batch) for dim in (1, 2))
    images = torch.zeros(len(batch), 3, height, width)
    mask = torch.zeros(len(batch), height, width, dtype=torch.bool)
    for row, (image, _) in enumerate(batch):
        images[row, :, : image.shape[1], : image.shape[2]] = image
        mask[row, : image.shape[1], : image.shape[2]] = True
    return images, mask, [boxes for _, boxes in batch]


class OneGrey(Dataset[Any]):
    def __len__(self) -> int:
        return 5000

    def __getitem__(self, index: int) -> Any:
        return torch.full((1 if index == 3210 else 3, 224, 224), float(index)), index % 10


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


def main() -> None:
    torch.set_num_threads(1)
    is_grey = sys.argv[1:] == ["grey"]
    pipeline: Any = (DataLoader(OneGrey(), 32, shuffle=True),)
    if not is_grey:
        sizes = [(800 - 16 * (i % 3), 1333 - 40 * (i % 4)) for i in range(8)]
        pipeline = padded, [(torch.rand(3, *size), torch.rand(3, 4)) for size in sizes]
    before, start = peak(), time.process_time()
    report = audit(*pipeline, full=is_grey)
    print(f"{report.status}; bad samples: {[index for index, _ in report.bad_samples]}")
    print(f"{time.process_time() - start:.1f} s of CPU; peak memory {peak()}, {before} before")


if __name__ == "__main__":
    main()
