import contextlib
import io
import shutil

import pytest
import torch
from pycocotools.coco import COCO
from torchvision.ops import box_convert, clip_boxes_to_image, remove_small_boxes

from collatelab import audit, data
from collatelab.authoring.answers import notebook_namespace, verdict_on
from collatelab.core import paths
from collatelab.course import catalog
from collatelab.judge.cases import draw_cases
from collatelab.judge.defaults import DEFAULT_TIMEOUT
from collatelab.judge.in_process import in_this_process
from collatelab.judge.substitution import examine_in
from collatelab.judge.verdict import examine
from collatelab_key.lesson_15_capstone import folders, messy_scenes, scene_batches, scene_collate
from support.grading import grade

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
    kinds = ["RGB", "L", "P", "RGBA", "CMYK", *folders.BROKEN]
    files = {i: (3, 2, kind) for i, kind in enumerate(kinds)}
    contents = []
    for write in (solved["tiny_folder"], folders.tiny_folder):
        folder = write(files, [(1, 4, [0, 1, 2, 3], 1)], [(1, "Café")], [4, 2])
        contents.append({path.name: path.read_bytes() for path in folder.rglob("*.*")})
        shutil.rmtree(folder)
    assert contents[0] == contents[1]
    assert len(contents[0]) == len(kinds) - 1 + 2


def epoch_exercise():
    """Only through the catalog do its cases carry their probes with them, as grading needs."""
    return catalog.find_lesson("15_capstone").exercise("scene_batches")


def test_a_fault_that_is_the_epochs_own_costs_points_there():
    def unclipped(folder, batch_size, seed):
        scenes = messy_scenes.Unclipped(folder)
        order = torch.randperm(len(scenes), generator=torch.Generator().manual_seed(seed))
        return scene_batches.in_batches((scenes[i] for i in order), batch_size)

    result = verdict_on(epoch_exercise(), unclipped, seed=0)
    assert 0 < result.score < 3
    assert "boxes" in result.message or "labels" in result.message


UNCLIPPED = "MessyScenes", 'boxes[:, 0::2].clamp_(0, record["width"])', "pass"
UNGUARDED = "MessyScenes", "except OSError", "except FileNotFoundError"
ALL_NONE = "MessyScenes", 'things = self.things[record["id"]]', "return None"
FLOATS = "scene_collate", "dtype=torch.uint8", "dtype=torch.float32"
LOSES_THE_REST = (
    "scene_batches",
    "yield scene_collate(batch)",
    "if len(batch) == batch_size: yield scene_collate(batch)",
)
READS_AHEAD = "scene_batches", "in items if", "in list(items) if"
SPOILS_BOXES = "scene_batches", "(sample for", '(sample | {"boxes": sample["boxes"] + 1} for'


def sources_with(*changes):
    lesson, sources = catalog.find_lesson("15_capstone"), {}
    for name, old, new in changes:
        source = lesson.cell("answer", name).source
        assert old in source
        sources[name] = source.replace(old, new)
    return lesson, sources


def epoch_with(*changes):
    lesson, sources = sources_with(*changes)
    with notebook_namespace(lesson, sources) as namespace:
        runners = {name: in_this_process(namespace[name], 60, namespace) for name in lesson.points}
        earlier = [name for name in sources if name != "scene_batches"]
        called = [
            examine(lesson.exercise(name), runners[name], explained=False) for name in earlier
        ]
        return examine_in(lesson, "scene_batches", lambda: called, (runners["scene_batches"],) * 2)


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    "changes",
    [[UNGUARDED], full([UNCLIPPED]), full([ALL_NONE]), full([FLOATS]), full([UNGUARDED, FLOATS])],
)
def test_a_slip_in_an_earlier_answer_is_not_charged_again(changes):
    result = epoch_with(*changes)
    assert result.score == 3 and all(name in result.notes[-1] for name, _, _ in changes)
    assert result.under("fields").score < 3


@pytest.mark.full
@pytest.mark.parametrize("earlier", [UNGUARDED, ALL_NONE])
@pytest.mark.parametrize("own", [LOSES_THE_REST, READS_AHEAD, SPOILS_BOXES])
def test_an_earlier_slip_hides_no_fault_of_the_epoch(earlier, own):
    assert epoch_with(earlier, own).score == epoch_with(own).score < 3


def test_the_dataset_of_the_key_is_not_sent_with_a_case():
    for case in draw_cases(epoch_exercise()):
        assert b"_StandIn" in case.trial.packed
        assert b"corners" not in case.trial.packed and b"InMemory" not in case.trial.packed


@pytest.mark.full
def test_grading_charges_a_slip_of_the_dataset_once_too(warm_launcher):
    solved = (paths.SOLUTIONS / "15_capstone.ipynb").read_text(encoding="utf-8")
    result = grade(warm_launcher, solved.replace(*UNGUARDED[1:]), timeout=DEFAULT_TIMEOUT)
    scenes, _, epoch = result.exercises
    assert (scenes.mistake, epoch.score) == ("only-missing-files-handled", 3), epoch.message
