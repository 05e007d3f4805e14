"""Any data set will do, nothing of the user's is changed, and the report reads well."""

import itertools
import random
import re
import sys
import threading
import types

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, default_collate

from collatelab import audit
from collatelab.core import paths
from collatelab.core.errors import UserError
from collatelab.learn.auditing.report import KINDS
from support.collates import Masking, data_sets, mixup, text


class Endless(IterableDataset):
    def __iter__(self):
        return itertools.count()


class Huge:
    def __len__(self):
        return 10**15

    def __getitem__(self, index):
        return index


class NoLength:
    def __getitem__(self, index):
        return range(30)[index]


class Patchy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 10

    def __getitem__(self, index):
        if index == 4:
            raise OSError("<script>\x1b[2J")
        return self.rng.random(3) + random.random()


@pytest.mark.parametrize(
    "make",
    [Endless, Huge, NoLength, itertools.count, lambda: torch.rand(40, 2), lambda: np.eye(30)],
)
def test_any_data_set_is_read_up_to_the_limit(make):
    report = audit(default_collate, make(), max_samples=12)
    assert (report.ok, report.samples_read) == (True, 12)


def test_indices_are_the_data_sets_own():
    report = audit(default_collate, {"a": 1, "b": None, "c": 3})
    assert report.findings[0].indices == ("b",)


def test_samples_of_any_type_are_taken():
    odd = [Image.new("L", (2, 3)), threading.Lock(), torch.eye(2).to_sparse(), 2**80, b"x", {1}]
    odd += [np.datetime64("2020"), torch.ones(2, requires_grad=True), float("nan"), 1j, [[], [1]]]
    assert audit(list, [(i, value) for i, value in enumerate(odd)]).ok


def test_an_unreadable_sample_is_a_finding_and_its_text_stays_text():
    report = audit(default_collate, Patchy())
    assert (report.ok, report.samples_read, report.findings[0].indices) == (False, 9, (4,))
    page = report._repr_html_()
    assert "&lt;script&gt;" in page
    assert '<a href="01_datasets.ipynb">' in page
    assert "\x1b" not in str(report)
    assert "FAILURE: unreadable-sample" in str(report)


def spoil(batch):
    for x, _ in batch:
        x.zero_()
    return mixup(batch)


def test_data_and_random_state_are_left_alone():
    images, patchy, masking = data_sets()["images"], Patchy(), Masking()

    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
            patchy.rng.bit_generator.state,
            masking.generator.get_state().tolist(),
            [x.tolist() for x, _ in images],
            torch.are_deterministic_algorithms_enabled(),
            np.empty,
        )

    before = state()
    assert not audit(spoil, images).ok
    audit(default_collate, patchy)
    audit(masking, data_sets()["tokens"])
    assert state() == before


@pytest.mark.parametrize(
    ("collate", "dataset", "words"),
    [
        ([1], text, "first argument"),
        (Masking, [1], "instance"),
        (text, [], "empty"),
        (text, iter([]), "empty"),
        (text, "data.csv", "of type str"),
        (text, None, "of type NoneType"),
        (text, DataLoader([1]), "loader.dataset"),
    ],
)
def test_bad_arguments_get_a_clear_error(collate, dataset, words):
    with pytest.raises(UserError, match=words):
        audit(collate, dataset)


def test_the_manuals_example_prints_what_it_shows(monkeypatch, capsys):
    manual = (paths.CHECKOUT / "docs/audit.md").read_text(encoding="utf-8")
    code, shown = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)
    monkeypatch.setitem(sys.modules, "example", example := types.ModuleType("example"))
    exec(code, vars(example))
    assert capsys.readouterr().out.startswith(shown)


def test_the_manual_lists_every_kind_with_its_lesson():
    manual = (paths.CHECKOUT / "docs/audit.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `([a-z-]+)` \|.*\| (\d\d) \|$", manual, re.MULTILINE)
    assert dict(listed) == {kind: lesson[:2] for kind, (_, lesson) in KINDS.items()}
