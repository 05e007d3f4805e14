"""Install from conda-forge with rattler: make_environment.py PACKAGE_LIST PREFIX CACHE.

This runs on Ubuntu's own Python, which may be 3.10.
"""

import asyncio
import sys
from pathlib import Path

import rattler


async def make(packages: Path, prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages.read_text(encoding="utf-8").split(),
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(make(*map(Path, sys.argv[1:4])))
