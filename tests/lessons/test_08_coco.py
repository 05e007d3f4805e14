"""Lesson 08 against torchvision and pycocotools, on the course's data and on real COCO."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.ops import box_convert
from torchvision.transforms import v2

from collatelab import data
from collatelab.authoring.answers import notebook_namespace, verdict_on_mistake
from collatelab.course import catalog
from collatelab.learn.drawing.boxes import take_objects
from collatelab.learn.drawing.fields import to_fields
from collatelab_key.lesson_08_coco import (
    coco_dataset,
    folders,
    hflip_sample,
    pad_boxes,
    xywh_to_xyxy,
)
from support.notebooks import answered, cell, run, text_of, untouched
from support.wrong_answers import is_in_band, verdict

LESSON = catalog.find_lesson("08")
EXPORTS = ["cvat", "datumaro", "label_studio", "mediapipe", "roboflow", "string_ids"]
LARGE_EXPORTS = [pytest.param(name, marks=pytest.mark.full) for name in ("labelme2coco", "sahi")]

# pycocotools gives this for every mask.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


@pytest.fixture(scope="module")
def solved():
    with notebook_namespace(LESSON) as namespace:
        return namespace


def own_folder_cell(solved, image_dir, annotation_file, tmp_path):
    """Run the lesson's last cell as a learner would, and return its variables and its drawings."""
    sources = [cell.source for cell in LESSON.cells if cell.role == "demo"]
    [detector] = [source for source in sources if "def small_detector" in source]
    drawn = []
    namespace = solved | {
        "my_image_dir": image_dir,
        "my_annotation_file": annotation_file,
        "workspace": type("Workspace", (), {"name": str(tmp_path)}),
        "show": lambda batch, names: drawn.append(batch),
    }
    exec(detector, namespace)
    exec(sources[-1].partition("\n")[2], namespace)
    return namespace, drawn


def assert_agrees_with_torchvision(kind, image_dir, annotation_file):
    ours, theirs = kind(image_dir, annotation_file), CocoDetection(image_dir, annotation_file)
    keys = ["image_id", "boxes", "labels", "masks"]
    wrapped = wrap_dataset_for_transforms_v2(theirs, target_keys=keys)
    assert len(ours) == len(theirs)
    objects = 0
    for index, (image, target) in enumerate(ours):
        picture, things = theirs[index]
        assert torch.equal(image, v2.functional.pil_to_tensor(picture))
        assert target["image_id"] == theirs.ids[index]
        assert target["labels"].tolist() == [thing["category_id"] for thing in things]
        assert target["iscrowd"].tolist() == [thing["iscrowd"] == 1 for thing in things]
        assert target["boxes"].shape == (len(things), 4)
        assert target["masks"].shape == (len(things), *image.shape[1:])
        for mask, thing in zip(target["masks"], things):
            assert np.array_equal(mask.numpy(), theirs.coco.annToMask(thing))
        if things:
            other = wrapped[index][1]
            assert torch.allclose(target["boxes"], other["boxes"].float(), rtol=0, atol=1e-4)
            assert torch.equal(target["masks"], other["masks"].bool())
        objects += len(things)
    return objects


def test_the_reference_and_the_solution_agree_with_torchvision(solved):
    folder = data.photo_folder()
    for kind in (coco_dataset.Reference, solved["CocoDataset"]):
        assert assert_agrees_with_torchvision(kind, folder / "images", folder / "instances.json")


def test_the_solution_agrees_on_every_object_of_real_coco(solved, shared):
    folder, kind = shared / "coco" / "val2017", solved["CocoDataset"]
    assert assert_agrees_with_torchvision(kind, folder / "images", folder / "instances.json") == 208
    grey = folder / "greyscale"
    assert assert_agrees_with_torchvision(kind, grey, grey / "person_keypoints.json") == 1


@pytest.mark.full
def test_show_draws_every_object_of_real_coco(solved, shared, capsys):
    folder = shared / "coco" / "val2017"
    ds = solved["CocoDataset"](folder / "images", folder / "instances.json")
    coco = solved["open_coco"](folder / "instances.json")
    names = {id: category["name"] for id, category in coco.cats.items()}
    batch = solved["detection_collate"](list(ds))
    for id, things in zip(sorted(coco.imgs), take_objects(to_fields(batch), 24, 24, names)):
        for thing, record in zip(things, coco.imgToAnns[id], strict=True):
            x, y, w, h = record["bbox"]
            assert thing.box == pytest.approx([x, y, x + w, y + h], abs=1e-4)
            assert (thing.label, thing.crowd) == (names[record["category_id"]], record["iscrowd"])
            assert np.array_equal(thing.mask, coco.annToMask(record))
    solved["show"](batch, names=names, limit=24)
    assert capsys.readouterr().out.count(" 0 boxes") == 2


@pytest.mark.full
def test_the_last_cell_trains_on_real_coco(solved, shared, tmp_path):
    folder = shared / "coco" / "val2017"
    after, _ = own_folder_cell(solved, folder / "images", folder / "instances.json", tmp_path)
    assert (len(after["mine"]), after["tidy"].notes) == (24, ())
    assert np.isfinite(after["my_losses"]).tolist() == [True] * 4


@pytest.mark.parametrize("name", EXPORTS + LARGE_EXPORTS)
def test_the_last_cell_trains_on_each_export(solved, shared, tmp_path, name):
    """The exports come without images, so one blank image stands in, and the rest are missing."""
    original = (shared / "coco" / "exports" / f"{name}.json").read_bytes()
    export = json.loads(original)
    (tmp_path / "export.json").write_bytes(b"\xef\xbb\xbf" + original)
    owner = export["annotations"][0]["image_id"]
    [record] = [image for image in export["images"] if image["id"] == owner]
    size = record.get("width", 700), record.get("height", 700)
    Image.new("L", size).save(tmp_path / record["file_name"].rpartition("/")[2])

    after, [(_, [target])] = own_folder_cell(solved, tmp_path, tmp_path / "export.json", tmp_path)
    things = [thing for thing in export["annotations"] if thing["image_id"] == owner]
    boxes = torch.tensor([thing["bbox"] for thing in things], dtype=torch.float32)
    assert torch.equal(target["boxes"], box_convert(boxes, "xywh", "xyxy"))
    assert target["labels"].tolist() == [thing["category_id"] for thing in things]
    assert target["masks"].flatten(1).numpy().any(1).all()
    assert np.isfinite(after["my_losses"]).tolist() == [True]


def test_the_last_cell_says_what_is_not_a_detection_file(solved, shared, tmp_path, capsys):
    _, drawn = own_folder_cell(solved, tmp_path, shared / "coco/exports/panoptic.json", tmp_path)
    assert "not a COCO detection file: it holds panoptic" in capsys.readouterr().out
    assert drawn == []


def test_the_lesson_and_the_key_make_the_same_tiny_folders(solved):
    crowd = (3, 1, [0, 0, 2, 2], {"size": [2, 3], "counts": [0, 4, 2]}, 1)
    case = [(7, 5, 8, "RGB"), (3, 2, 3, "L")], [(7, 18, [1, 2, 4, 3]), crowd]
    found = []
    for make in (solved["tiny_coco"], folders.tiny_coco):
        with make(*case) as (image_dir, file):
            found.append({path.name: path.read_bytes() for path in [file, *image_dir.iterdir()]})
    assert found[0] == found[1]


def test_boxes_convert_and_flip_as_in_torchvision():
    boxes = torch.rand(9, 4, generator=torch.Generator().manual_seed(0)) * 5
    corners = xywh_to_xyxy.reference(boxes)
    torch.testing.assert_close(corners, box_convert(boxes, "xywh", "xyxy"))
    image = torch.arange(3 * 11 * 13).reshape(3, 11, 13)
    flipped, target = hflip_sample.reference(image, {"boxes": corners, "masks": image % 3 == 0})
    theirs = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(11, 13))
    assert torch.equal(flipped, v2.functional.hflip(image))
    assert torch.equal(target["masks"], flipped % 3 == 0)
    assert torch.allclose(target["boxes"], v2.functional.hflip(theirs))


def test_the_right_values_for_known_mistakes():
    assert xywh_to_xyxy.reference(torch.tensor([[10.0, 20, 30, 50]])).tolist() == [[10, 20, 40, 70]]
    box = torch.tensor([[1.0, 2, 3, 5]])
    assert [xywh_to_xyxy.reference(box).tolist() for _ in range(2)] == [[[1, 2, 4, 7]]] * 2
    with folders.tiny_coco([(1, 2, 3, "L")], []) as paths:
        _, empty = coco_dataset.Reference(*paths)[0]
    assert empty["boxes"].shape == (0, 4)
    assert pad_boxes.reference([empty])["boxes"].shape == (1, 0, 4)
    target = {"boxes": torch.tensor([[1.0, 2, 4, 5]])}
    _, flipped = hflip_sample.reference(torch.zeros(3, 6, 10), target)
    assert flipped["boxes"].tolist() == [[6, 2, 9, 5]]


@pytest.mark.parametrize(
    "returned",
    [
        "torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1).squeeze()",
        "torch.cat([boxes.squeeze()[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)",
    ],
)
def test_a_stray_squeeze_is_a_slip(returned):
    result = verdict("xywh_to_xyxy", f"def xywh_to_xyxy(boxes):\n    return {returned}")
    assert 0.6 <= result.score / result.max_score <= 0.9
    assert "`boxes` has a single row" in result.condition


@pytest.mark.parametrize(
    ("returned", "mistake", "band"),
    [
        ("targets, images", "results-swapped", "slip"),
        ("torch.stack(images), targets", "images-stacked", "no-work"),
        ("zip(*batch)", "zip-left-lazy", "slip"),
        ("iter(batch)", None, "no-work"),
        ("zip()", None, "no-work"),
    ],
)
def test_a_detection_batch_of_another_form(returned, mistake, band):
    code = "def detection_collate(batch):\n    images, targets = zip(*batch)\n    return "
    result = verdict("detection_collate", code + returned)
    assert is_in_band(result, band)
    assert result.mistake == mistake if mistake else "zip-left-lazy" not in result.mistakes


def test_boxes_that_are_stacked_without_padding_are_named():
    code = (
        "def pad_boxes(targets):\n    return {'boxes': torch.stack([t['boxes'] for t in targets])}"
    )
    result = verdict("pad_boxes", code)
    assert result.mistake == "stack-needs-one-shape"
    assert is_in_band(result, "no-work")


def spoilt(name, *changes):
    """The verdict on the lesson's own answer, with some of its text replaced."""
    code = LESSON.cell("answer", name).source
    for old, new in changes:
        assert old in code
        code = code.replace(old, new)
    return verdict(name, code)


@pytest.mark.parametrize(
    ("name", "change", "mistake"),
    [
        ("hflip_sample", ("image.flip(-1), flipped", "flipped, image.flip(-1)"), "results-swapped"),
        (
            "CocoDataset",
            ("return (image, target)", "return (target, image)"),
            "target-before-image",
        ),
    ],
)
def test_a_swapped_sample_is_a_named_slip(name, change, mistake):
    result = spoilt(name, change)
    assert result.mistakes == [mistake]
    assert is_in_band(result, "slip")


def test_a_flip_that_needs_masks_is_a_slip():
    result = spoilt("hflip_sample", ('if "masks" in target', "if True"))
    assert result.mistakes == ["masks-required"]
    assert is_in_band(result, "slip")


def test_two_slips_in_the_dataset_get_both_names():
    result = spoilt("CocoDataset", ("xywh_to_xyxy(", "("), ('.convert("RGB")', ""))
    assert result.mistakes == ["xywh-read-as-xyxy", "grey-left-grey"]


def test_a_dataset_that_needs_objects_gets_its_condition():
    result = spoilt("CocoDataset", (".reshape(len(things), 4)", ""))
    assert "an image has no objects" in result.condition
    assert is_in_band(result, "slip")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("grey-left-grey", "even for a grey file"),
        ("images-in-file-order", "ascending order of id"),
        ("fails-without-objects", "even one with no objects"),
        ("crowds-dropped", "a box for each"),
    ],
)
def test_each_surprise_of_a_real_file_breaks_a_clause_of_its_own(name, words):
    exercise = catalog.lesson_of("CocoDataset").exercise("CocoDataset")
    [mistake] = [each for each in exercise.mistakes if each.name == name]
    result = verdict_on_mistake(exercise, mistake, seed=0)
    [broken] = [clause.words for clause in result.clauses if clause.state == "broken"]
    assert words in broken


@pytest.mark.full
def test_run_all_with_only_the_dataset_solved_draws_its_samples(tmp_path):
    notebook = untouched("08_coco")
    for name in ("xywh_to_xyxy", "CocoDataset"):
        cell(notebook, f"answer-{name}").source = cell(answered("08_coco"), f"answer-{name}").source
    [flipped] = [each for each in run(notebook, tmp_path).cells if "= photos[2]" in each.source]
    assert "Skipped" not in text_of(flipped)
