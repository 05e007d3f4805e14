"""Lesson 01's references against torch's own datasets."""

import tomllib

import pytest
import torch
from torch.utils.data import ConcatDataset, Dataset
from torchvision.datasets.folder import pil_loader

from collatelab import data
from collatelab.authoring.answers import verdict_on
from collatelab.course import catalog
from collatelab.learn.predicting import outcome_of
from support.wrong_answers import is_in_band, verdict


def exercise(name):
    return catalog.find_lesson("01_datasets").exercise(name)


@pytest.mark.parametrize("parts", [[[1, 2], [3]], [[], [1], [], [], [2, 3, 4], []], [[5]]])
def test_joined_agrees_with_concat_dataset(parts):
    ours, theirs = exercise("Joined").reference(*parts), ConcatDataset(parts)
    indices = range(-len(theirs), len(theirs))
    assert len(ours) == len(theirs)
    assert [ours[i] for i in indices] == [theirs[i] for i in indices]


def test_a_negative_index_counts_from_the_end_of_the_whole():
    assert exercise("Joined").reference([1, 2], [3])[-1] == 3


def test_joined_may_not_wrap_concat_dataset():
    result = verdict_on(exercise("Joined"), lambda *parts: Dataset.__add__([], parts[0]), 0)
    assert (result.mistake, result.score) == ("forbidden-call", 0)


def test_the_photographs_agree_with_torchvisions_loader():
    ours = exercise("PathListImages").reference(data.image_list_file())
    assert len(ours) == 12
    for i, photo in enumerate(data.photos()):
        theirs = pil_loader(data.photo_folder() / "images" / f"{photo['name']}.jpg")
        assert (ours[i].mode, ours[i].tobytes()) == ("RGB", theirs.tobytes())


def test_glosses_agree_with_stack_dataset():
    glosses = data.glosses()
    ours = exercise("GlossDataset").reference(glosses.texts, glosses.labels)
    assert list(ours) == list(torch.utils.data.StackDataset(glosses.texts, glosses.labels))


def test_a_stream_can_be_read_twice():
    stream = exercise("LineStream").reference(data.text_file())
    lines = data.text_file().read_text(encoding="utf-8").splitlines()
    assert [list(stream), list(stream)] == [lines, lines]


def test_subsets_share_a_transform():
    path = catalog.BUILT_IN.key_folder("01_datasets") / "predictions.toml"
    table = tomllib.loads(path.read_text(encoding="utf-8"))
    assert outcome_of(table["subsets-share-a-transform"] | {"setup": table["setup"]}) == "cat"


STREAM = """
class LineStream(IterableDataset):
    def __init__(self, path):
        self.path, self.lines = path, None

    def __iter__(self):
        {}
"""


def test_a_generator_over_a_closed_file_is_named():
    body = """with open(self.path, encoding="utf-8") as file:
            return (line.removesuffix("\\n") for line in file)"""
    result = verdict("LineStream", STREAM.format(body))
    assert list(result.mistakes) == ["generator-over-a-closed-file"]
    assert is_in_band(result, "no-work")


def test_another_value_error_is_not_blamed_on_a_closed_file():
    result = verdict("LineStream", STREAM.format('yield from open(self.path, "utf-8")'))
    assert (result.status, list(result.mistakes)) == ("error", [])


def test_a_stream_that_keeps_its_first_pass_loses_points():
    body = """if self.lines is not None:
            yield from self.lines
            return
        lines = []
        with open(self.path, encoding="utf-8") as file:
            for line in file:
                lines.append(line.removesuffix("\\n"))
                yield lines[-1]
        self.lines = lines"""
    assert is_in_band(verdict("LineStream", STREAM.format(body)), "slip")


def test_a_wrong_image_is_described_without_an_attribute_that_it_lacks():
    code = """
class PathListImages(Dataset):
    def __init__(self, list_file, transform=None):
        lines = Path(list_file).read_text(encoding="utf-8").splitlines()
        self.paths = [Path(list_file).parent / line for line in lines if line.strip()]
        self.transform = transform or (lambda image: image)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as file:
            return self.transform(file.convert("L").convert("RGB"))
"""
    result = verdict("PathListImages", code)
    assert is_in_band(result, "misses")
    assert ".pixels" not in f"{result.message} {result.symptom} {result.evidence}"
