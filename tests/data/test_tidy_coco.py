import json

import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from collatelab import data
from collatelab.core.errors import UserError

OUTLINE = [[1, 2, 5, 2, 1, 5]]
RUNS = {"size": [6, 8], "counts": [8, 3, 37]}


def export(image=None, thing=None, category=None):
    """One image with one object. A value of `...` removes a key."""
    ids = {"id": 5, "image_id": 7, "category_id": 3}
    records = {
        "images": {"id": 7, "file_name": "a.png", "width": 8, "height": 6} | (image or {}),
        "annotations": ids
        | {"bbox": [1, 2, 4, 3], "area": 6, "iscrowd": 0, "segmentation": OUTLINE}
        | (thing or {}),
        "categories": {"id": 3, "name": "café"} | (category or {}),
    }
    tables = {name: [{k: v for k, v in r.items() if v is not ...}] for name, r in records.items()}
    return tables | {"info": {}}


@pytest.fixture
def tidy(tmp_path):
    Image.new("RGB", (8, 6)).save(tmp_path / "a.png")

    def run(content):
        raw = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / "export.json").write_bytes(raw)
        return data.tidy_coco(tmp_path / "export.json", tmp_path)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_sound_file_is_unchanged_in_any_encoding(tidy, tmp_path, encoding):
    text = json.dumps(export(), ensure_ascii=False, indent=1).replace("\n", "\r\n")
    result = tidy(text.encode(encoding))
    assert (result.content, result.notes) == (export(), ())
    assert json.loads(result.save(tmp_path / "out.json").read_text("ascii")) == export()


@pytest.mark.parametrize(
    "messy",
    [
        export({"id": "7"}, {"image_id": 7.0, "category_id": "3"}),
        export({"width": "8", "height": 6.0}, {"bbox": ["1", "2", "4.0", 3], "iscrowd": False}),
        export({"width": ..., "height": 0}),
        export({"file_name": "images/a.png"}),
        export({"file_name": "C:\\Users\\s01\\a.png"}),
        export({"file_name": "../../a.png"}),
        export(thing={"iscrowd": ...}),
        export(thing={"bbox": ...}),
        export(thing={"segmentation": OUTLINE[0]}),
        export(thing={"segmentation": [[1, 2, 3, 4], *OUTLINE, []]}),
    ],
)
def test_other_spellings_read_as_the_sound_file(tidy, messy):
    assert tidy(messy).content == export()


def test_string_ids_are_numbered_and_remembered(tidy):
    messy = export({"id": "x"}, {"id": ..., "image_id": "x", "category_id": "c"}, {"id": "c"})
    image, thing, category = (tidy(messy).content[part][0] for part in list(messy)[:3])
    assert (image["id"], image["original_id"], category["original_id"]) == (1, "x", "c")
    assert (thing["id"], thing["image_id"], thing["category_id"]) == (1, 1, 1)


def test_objects_that_share_an_id_both_survive_pycocotools(tidy, tmp_path):
    messy = export()
    messy["annotations"] += export(thing={"bbox": [0, 0, 2, 2]})["annotations"]
    assert len(COCO(tidy(messy).save(tmp_path / "out.json")).anns) == 2


@pytest.mark.parametrize("outline", [..., None, [], [[]], RUNS | {"size": [8, 6]}, {"counts": []}])
def test_the_box_stands_in_for_an_unusable_outline(tidy, tmp_path, outline):
    result = tidy(export(thing={"segmentation": outline, "area": ...}))
    coco = COCO(result.save(tmp_path / "out.json"))
    mask = coco.annToMask(coco.anns[5])
    assert mask.sum() == mask[2:5, 1:5].sum() == coco.anns[5]["area"] == 12
    assert "Used the box as the mask" in str(result)


def test_a_missing_box_comes_from_run_lengths(tidy):
    [thing] = tidy(export(thing={"bbox": [], "segmentation": RUNS})).content["annotations"]
    assert (thing["bbox"], thing["segmentation"]) == ([1, 2, 1, 3], RUNS)


@pytest.mark.parametrize(
    ("thing", "kept", "note"),
    [
        ({"bbox": [1, 2, 0, 3]}, 0, "no positive"),
        ({"bbox": [1, 2, 4, -3]}, 0, "no positive"),
        ({"bbox": [1, 2, 4]}, 0, "not four numbers"),
        ({"bbox": [1, 2, float("nan"), 3]}, 0, "not four numbers"),
        ({"image_id": 99}, 0, "image is not listed"),
        ({"category_id": None}, 0, "no category"),
        ({"category_id": 0}, 1, "Kept category 0"),
        ({"category_id": 9}, 1, "used but not listed: 9"),
        ({"bbox": [5, 3, 8, 6]}, 1, "pass the image's edge"),
        ({"bbox": [0.1, 0.2, 0.5, 0.5]}, 1, "fractions of the image"),
    ],
)
def test_a_doubtful_object_gets_a_note(tidy, thing, kept, note):
    result = tidy(export(thing=thing))
    assert len(result.content["annotations"]) == kept
    assert note in str(result)


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("gone.png", "not in the folder"),
        ("export.json", "cannot be opened"),
        ("small.png", "not the one that was labelled"),
        ("turned.jpg", "on their side"),
    ],
)
def test_an_unusable_image_is_left_out_with_its_objects(tidy, tmp_path, name, note):
    Image.new("RGB", (4, 3)).save(tmp_path / "small.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (6, 8)).save(tmp_path / "turned.jpg", exif=exif)
    messy, other = export(), export({"id": 8, "file_name": name}, {"id": 6, "image_id": 8})
    result = tidy(messy | {part: messy[part] + other[part] for part in ("images", "annotations")})
    assert result.content == export()
    assert note in str(result)
    assert name in str(result)


def with_images(*images):
    return export() | {"images": [export(image)["images"][0] for image in images]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"PK\x03\x04", "it is an archive"),
        (b"// mine\n{}", "starts with '// mine"),
        (b"<annotation></annotation>", "it is not JSON"),
        (b'{"images": [\n{"id"', "at line 2"),
        (b"[" * 100_000, "nested too deep|not valid JSON"),
        ([{"image_id": 1, "score": 0.5}], "a model's results"),
        ([1, 2], "one JSON object"),
        ({"shapes": []}, "LabelMe"),
        ({"images": [{"id": 1}]}, 'no "annotations"'),
        (export() | {"images": []}, "lists no images"),
        (export() | {"categories": ["cat"]}, '"categories" is not a list of records'),
        (export() | {"annotations": [{"caption": "A cat."}]}, "it holds captions"),
        (export() | {"annotations": [{"segments_info": []}]}, "panoptic"),
        (export() | {"annotations": [{"category_id": 3}]}, 'has a "bbox"'),
        (export({"id": ...}), 'image number 1 has no "id"'),
        (export({"file_name": ...}), 'image 7 has no "file_name"'),
        (export({"file_name": "b.png"}), "None of the listed images.*b.png"),
        (with_images({}, {"id": "7"}), "more than one image has the id 7"),
        (with_images({"file_name": "x/a.png"}, {"id": 8, "file_name": "y/a.png"}), "Both x/a.png"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(tidy, content, message):
    with pytest.raises(UserError, match=message):
        tidy(content)


def test_wrong_paths_are_explained(tmp_path):
    folder = data.photo_folder()
    with pytest.raises(UserError, match=r"is a folder.*instances\.json"):
        data.tidy_coco(folder)
    with pytest.raises(UserError, match="cannot be read"):
        data.tidy_coco(tmp_path / "none.json")
    with pytest.raises(UserError, match="There is no folder"):
        data.tidy_coco(folder / "instances.json", tmp_path / "none")


def test_real_coco_needs_no_tidying(shared):
    folder = shared / "coco" / "val2017"
    result = data.tidy_coco(folder / "instances.json", folder / "images")
    assert result.content == json.loads((folder / "instances.json").read_bytes())
    assert result.notes == ()


@pytest.mark.parametrize(
    ("name", "images", "objects", "note"),
    [
        ("cvat", 100, 273, "Used the box as the mask"),
        ("label_studio", 30, 120, "Used the box as the mask"),
        ("roboflow", 68, 67, "Nothing needed tidying"),
        ("labelme2coco", 17, 68, "Kept category 0"),
        ("datumaro", 1, 2, "Nothing needed tidying"),
        ("sahi", 3, 22, "Used the box's area"),
        ("mediapipe", 5, 57, "may mean no object: background"),
        ("string_ids", 10, 187, "Numbered each image"),
    ],
)
def test_real_exports_keep_every_box(shared, tmp_path, name, images, objects, note):
    path = shared / "coco" / "exports" / f"{name}.json"
    result = data.tidy_coco(path)
    coco = COCO(result.save(tmp_path / "out.json"))
    assert (len(coco.imgs), len(coco.anns)) == (images, objects)
    assert note in str(result)
    found = [
        (image.get("original_id", id), thing["category_id"], thing["bbox"])
        for id, image in coco.imgs.items()
        for thing in coco.loadAnns(coco.getAnnIds(id))
    ]
    original = json.loads(path.read_bytes())["annotations"]
    assert sorted(found) == sorted((t["image_id"], t["category_id"], t["bbox"]) for t in original)
