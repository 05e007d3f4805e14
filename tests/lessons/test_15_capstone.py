import contextlib
import io
import shutil

import pytest
import torch
from pycocotools.coco import COCO
from torchvision.ops import box_convert, clip_boxes_to_image, remove_small_boxes

from collatelab import audit, data
from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.course import catalog
from collatelab_key.lesson_15_capstone import folders, messy_scenes, scene_batches, scene_collate

# From the table of faults in datasets/README.md.
UNREADABLE = {115, 268, 451, 637, 133, 376, 592, 160, 421, 700, 313}


@pytest.fixture(scope="module")
def samples():
    return list(messy_scenes.Reference(data.capstone_folder()))


@pytest.fixture(scope="module")
def solved():
    with notebook_namespace(catalog.find_lesson("15_capstone")) as namespace:
        return dict(namespace)


def test_the_samples_agree_with_pycocotools_and_torchvision(samples):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(data.capstone_folder() / "instances.json")
    category_ids = sorted(coco.getCatIds())
    assert {i for i, sample in zip(coco.imgs, samples) if sample is None} == UNREADABLE
    for sample in filter(None, samples):
        things = coco.loadAnns(coco.getAnnIds(imgIds=sample["image_id"], iscrowd=False))
        boxes = torch.tensor([thing["bbox"] for thing in things]).reshape(-1, 4).float()
        boxes = clip_boxes_to_image(box_convert(boxes, "xywh", "xyxy"), sample["image"].shape[1:])
        kept = remove_small_boxes(boxes, 1e-6)
        torch.testing.assert_close(sample["boxes"], boxes[kept])
        labels = [category_ids.index(things[i]["category_id"]) for i in kept]
        assert sample["labels"].tolist() == labels


def test_the_solutions_read_the_whole_real_folder_as_the_references_do(samples, solved):
    by_id = {sample["image_id"]: sample for sample in samples if sample}
    batches = list(solved["scene_batches"](data.capstone_folder(), 16, 0))
    ids = [batch["image_ids"].tolist() for batch in batches]
    assert list(map(len, ids)) == [16] * 14 + [5]
    assert {i for row in ids for i in row} == by_id.keys()
    for batch, row in zip(batches, ids):
        torch.testing.assert_close(batch, scene_collate.reference([by_id[i] for i in row]))


def test_audit_finds_no_failure_in_the_collate(samples):
    report = audit(scene_collate.with_torchs_padding, samples[:12])
    assert report.ok, report


def test_the_lesson_writes_the_same_tiny_folders_as_the_key(solved):
    kinds = ["RGB", "L", "P", "RGBA", "CMYK", *scene_batches.BROKEN]
    files = {i: (3, 2, kind) for i, kind in enumerate(kinds)}
    contents = []
    for write in (solved["tiny_folder"], folders.tiny_folder):
        folder = write(files, [(1, 4, [0, 1, 2, 3], 1)], [(1, "Café")], [4, 2])
        contents.append({path.name: path.read_bytes() for path in folder.rglob("*.*")})
        shutil.rmtree(folder)
    assert contents[0] == contents[1]
    assert len(contents[0]) == len(kinds) - 1 + 2


def test_a_fault_in_the_data_set_costs_points_in_the_epoch():
    def unclipped(folder, batch_size, seed):
        scenes = messy_scenes.Unclipped(folder)
        order = torch.randperm(len(scenes), generator=torch.Generator().manual_seed(seed))
        return scene_batches.in_batches((scenes[i] for i in order), batch_size)

    result = verdict_on(scene_batches.exercise, unclipped, seed=0)
    assert 0 < result.score < 3
    assert "boxes" in result.message or "labels" in result.message
