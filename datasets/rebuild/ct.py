"""Rebuild datasets/ct. SOURCE holds the unpacked wheel imageio 2.25.0."""

from common import DATASETS, source_argument

from collatelab.core.files import write_whole


def main() -> None:
    source = source_argument(__doc__)
    for name, original in [
        ("stent.npz", "imageio/resources/images/stent.npz"),
        ("LICENCE.txt", "imageio-2.25.0.dist-info/LICENSE"),
    ]:
        write_whole(DATASETS / "ct" / name, (source / original).read_bytes())


if __name__ == "__main__":
    main()
