"""Lesson 09's references against torchvision, and its verdicts."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torchvision import tv_tensors
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms import v2

from collatelab import data
from collatelab.authoring.answers import verdict_on
from collatelab_key.lesson_09_images_and_text import (
    mixup_collate,
    multimodal_collator,
    pad_images,
    resize_boxes,
)
from collatelab_key.lesson_09_images_and_text._beta import below, misfit
from support.wrong_answers import is_in_band, verdict


@pytest.fixture(scope="module")
def photos():
    return data.photos(rgb=True)


def test_boxes_are_resized_as_in_torchvision(photos):
    for photo in photos[:6]:
        size = tuple(photo["image"].shape[1:])
        boxes = tv_tensors.BoundingBoxes(photo["boxes"], format="XYXY", canvas_size=size)
        ours = resize_boxes.reference(photo["boxes"], size, (90, 700))
        assert torch.allclose(ours, v2.functional.resize(boxes, [90, 700]))


@pytest.mark.parametrize("divisor", [1, 7, 32])
def test_images_are_padded_as_in_torchvisions_detectors(photos, divisor):
    images = [photo["image"][:, ::4, ::4] for photo in photos]
    theirs = GeneralizedRCNNTransform(1, 1, [0], [1]).batch_images
    batch, mask = pad_images.reference(images, divisor)
    assert torch.equal(batch, theirs(images, divisor))
    assert torch.equal(mask, theirs([torch.ones_like(i) for i in images], divisor)[:, 0].bool())


def test_a_size_that_fits_gains_no_block():
    assert pad_images.reference([torch.ones(1, 4, 5)], 4)[0].shape == (1, 1, 4, 8)


def test_captions_are_padded_as_by_pad_sequence(photos):
    captions = [photo["caption"] for photo in photos]
    rows = [torch.tensor([4 if w == "a" else 1 for w in c.lower().split()]) for c in captions]
    batch = multimodal_collator.Reference({"a": 4}, pad_id=9).collate_text(captions)
    assert torch.equal(batch["text"], pad_sequence(rows, True, 9))
    assert torch.equal(batch["text_mask"], batch["text"] != 9)


def test_torchvisions_mixup_keeps_every_property():
    batch = [(torch.full((1, 2, 3), float(label**2)), label) for label in (2, 0, 3, 1)]
    torch.manual_seed(0)
    results = [v2.MixUp(alpha=4.0, num_classes=5)(*torch.utils.data.default_collate(batch))] * 2
    for holds in mixup_collate.exercise.properties.values():
        assert holds(results, batch, 5, 4.0) is None


@pytest.mark.parametrize("alpha", mixup_collate.ALPHAS)
@pytest.mark.parametrize("limit", [0.009, 0.3, 0.95])
def test_the_shares_are_those_of_the_beta_distribution(alpha, limit):
    draws = np.random.default_rng(0).beta(alpha, alpha, 1_000_000)
    assert below(limit, alpha) == pytest.approx(np.mean(draws < limit), abs=2e-3)


@pytest.mark.parametrize("alpha", mixup_collate.ALPHAS)
def test_right_weights_fit_even_when_they_are_rounded_as_the_contract_allows(alpha):
    for weights in np.random.default_rng(0).beta(alpha, alpha, (100, mixup_collate.DRAWS)):
        assert misfit(weights, alpha) is None
        assert misfit(weights.round(3), alpha) is None


def mixup(weight="np.random.beta(alpha, alpha)", partner="{}.roll(1, 0)", result="x, y"):
    code = f"""
import numpy as np

def mixup_collate(batch, num_classes, alpha):
    x = torch.stack([image for image, _ in batch])
    y = F.one_hot(torch.tensor([label for _, label in batch]), num_classes).float()
    w, order = {weight}, torch.randperm(len(batch))
    x, y = w * x + (1 - w) * {partner.format("x")}, w * y + (1 - w) * {partner.format("y")}
    return {result}
"""
    return verdict("mixup_collate", code)


@pytest.mark.parametrize(
    ("partner", "name"),
    [
        ("{}[order]", "not-one-blend-with-the-sample-before"),
        ("{}.flip(0)", "partners-in-another-order"),
    ],
)
def test_another_partner_is_not_blamed_on_the_draw(partner, name):
    result = mixup(partner=partner)
    assert result.mistakes == [name]
    assert not next(group for group in result.groups if group.name == "the weights").wrong
    assert is_in_band(result, "misses")


def test_roll_with_no_dim_is_named():
    names = {"images-rolled-without-dim", "targets-leak-across-classes"}
    assert set(mixup(partner="{}.roll(1)").mistakes) == names


@pytest.mark.parametrize(
    ("returned", "name", "band"),
    [
        ("y, x", "results-swapped", "slip"),
        ("x.double(), y", "images-in-another-form", "slip"),
        ("x, y.tolist()", "targets-in-another-form", "slip"),
        ("2 * x, y", "images-wrong-in-every-batch", "misses"),
        ("x, y.argmax(1)", "targets-wrong-in-every-batch", "misses"),
    ],
)
def test_a_slip_of_form_is_told_from_a_wrong_blend(returned, name, band):
    result = mixup(result=returned)
    assert result.mistakes == [name]
    assert is_in_band(result, band)


@pytest.mark.parametrize("returned", ["y, x", "x.double(), y.double()"])
@pytest.mark.parametrize("partner", ["{}.flip(0)", "{}"])
def test_a_slip_of_form_does_not_hide_a_wrong_blend(returned, partner):
    assert is_in_band(mixup(result=returned, partner=partner), "misses")


@pytest.mark.parametrize(
    ("returned", "name"),
    [
        ("mask, batch", "results-swapped"),
        ("torch.stack(images), mask", "stack-needs-one-shape"),
        ("batch.float().to(batch.dtype), mask", "rounded-through-float32"),
    ],
)
def test_slips_in_padding_images_are_named(returned, name):
    code = f"""
from collatelab_key.lesson_09_images_and_text.pad_images import with_pad

def pad_images(images, size_divisor=1, pad_value=0):
    batch, mask = with_pad(images, size_divisor, pad_value)
    return {returned}
"""
    assert verdict("pad_images", code).mistakes == [name]


@pytest.mark.parametrize(
    "weight",
    [
        "np.random.beta(2 * alpha, 2 * alpha)",
        "np.random.beta(alpha / 2, alpha / 2)",
        "min(max(np.random.beta(alpha, alpha), 0.05), 0.95)",
    ],
)
def test_a_distribution_near_the_right_one_is_a_slip(weight):
    result = mixup(weight)
    assert result.mistake.startswith("weights-")
    assert is_in_band(result, "slip")


def test_a_collator_that_remembers_its_first_keys_loses_points():
    class Remembers(multimodal_collator.Reference):
        keys = None

        def collate_metadata(self, samples):
            rows = super().collate_metadata(samples)["metadata"]
            self.keys = self.keys or {key for row in rows for key in row}
            return {"metadata": [{k: row[k] for k in row.keys() & self.keys} for row in rows]}

    result = verdict_on(multimodal_collator.exercise, Remembers, 0)
    assert [group.name for group in result.groups if group.wrong] == ["used again"]
