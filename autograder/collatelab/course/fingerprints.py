"""Digests that change whenever an exercise's key does."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from collatelab.core import paths


def lesson_exercise_fingerprint(key: Path, solved: Path, exercise_id: str) -> str:
    # The whole key, because one lesson's cases may borrow from another's.
    return digest_of([solved, *key.rglob("*.py")]) + engine_digest()


def contract_fingerprint(family: str, number: int | None) -> str:
    return json.dumps([family, number, _families_digest(), engine_digest()])


@cache
def engine_digest() -> str:
    return digest_of(paths.PACKAGE.rglob("*.py"))


@cache
def _families_digest() -> str:
    return digest_of((paths.KEY / "exams").glob("*.py"))


def digest_of(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
