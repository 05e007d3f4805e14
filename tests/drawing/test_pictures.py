import base64
import io
import json
import random

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nbclient import NotebookClient
from PIL import Image
from torch import ones, tensor, zeros

from collatelab import data
from collatelab.learn.drawing.canvas import figure_view
from collatelab.learn.drawing.layout import place_nodes

ORANGE, SKY_BLUE = (230, 159, 0), (86, 180, 233)
TARGET = {"boxes": tensor([[2.0, 2, 9, 9]]), "labels": tensor([1]), "iscrowd": tensor([1])}
NO_OBJECTS = {key: value[:0] for key, value in TARGET.items()}
TWO_AND_ONE = tensor([[True, True], [True, False]])
GRAPHS = {"x": ones(5, 1), "edge_index": tensor([[0, 3], [1, 4]]), "batch": tensor([0, 0, 0, 1, 1])}

# A batch of each kind, what must be said of it, and whether anything is hatched.
KINDS = {
    "ct": ({"images": ones(2, 5, 9, 9), "lengths": tensor([5, 2])}, "Volume 1: 2 slices", True),
    "thin ct": ({"images": ones(2, 3, 9, 9), "lengths": tensor([3, 2])}, "1: 2 slices", True),
    "ct samples": ([{"image": np.ones((3, 9, 9), np.int16), "label": 1}], "3 slices", False),
    "audio": (
        {"audio": ones(2, 1, 2000), "lengths": tensor([2000, 900])},
        "Waveform 1: 900 steps",
        True,
    ),
    "one waveform": (ones(1, 2000), "Waveform 0: 2,000 steps", False),
    "dense graphs": (
        {"x": ones(2, 2, 3), "adj": zeros(2, 2, 2), "mask": TWO_AND_ONE},
        "Graph 1: 1 node, 0 edges",
        True,
    ),
    "graph list": (([ones(2, 3)], [ones(2, 2)], tensor([1])), "2 nodes, 4 edges", False),
    "one image": (zeros(3, 20, 30), "Image 0: [3, 20, 30]", False),
    "channels last": (np.zeros((20, 30, 3), np.uint8), "Image 0: [20, 30, 3]", False),
    "pil": ([Image.new("L", (30, 20)), Image.new("RGB", (9, 9))], "Image 1: [3, 9, 9]", False),
    "padded images": ((ones(2, 1, 1, 2), TWO_AND_ONE[:, None]), "25% of the pixels", True),
    "sample": ((zeros(3, 12, 12), TARGET), "1 box; cat", False),
    "detection": (
        ([zeros(3, 12, 12), zeros(3, 9, 9)], [TARGET, NO_OBJECTS]),
        "1 box; cat\nImage 1: [3, 9, 9], 0 boxes",
        False,
    ),
    "images and padded boxes": (
        {"images": zeros(2, 3, 9, 9), "boxes": ones(2, 2, 4), "mask": TWO_AND_ONE},
        "2 boxes\nImage 1: [3, 9, 9], 1 box",
        False,
    ),
    "block mask": (torch.eye(20, dtype=torch.bool), "20 of 400 True", False),
}


def pixels_of(view):
    png = base64.b64decode(view.rich()["image/png"])
    return np.array(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def where(pixels, colour):
    return np.abs(pixels - colour).max(2) < 25


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_recognised_and_drawn(views, kind):
    batch, said, hatched = KINDS[kind]
    (view,) = views(batch, names={1: "cat"})
    assert said in view.text
    assert where(pixels_of(view), ORANGE).any() == hatched


def test_a_box_is_drawn_where_it_is(views):
    (view,) = views((zeros(3, 100, 200), {"boxes": tensor([[20.0, 30, 120, 80]])}))
    pixels = pixels_of(view)
    black = where(pixels, (0, 0, 0))
    rows, columns = np.flatnonzero(black.mean(1) > 0.3), np.flatnonzero(black.mean(0) > 0.3)
    ys, xs = where(pixels, SKY_BLUE).nonzero()
    corners = np.array([[xs.min(), ys.min()], [xs.max(), ys.max()]]) - [columns[0], rows[0]]
    assert np.allclose(corners * 200 / np.ptp(columns), [[20, 30], [120, 80]], atol=2)


def test_padded_boxes_are_left_out(text):
    boxes = tensor([[2.0, 2, 9, 9]]).expand(2, 2, 4)
    batch = {"images": ones(2, 3, 20, 20), "boxes": boxes, "labels": tensor([[0, -1], [-1, -1]])}
    shown = text(batch, names=["cat", "dog"])
    assert "1 box; cat" in shown and "0 boxes" in shown
    assert "-1" not in shown and "dog" not in shown
    # A mask has the last word, so that one which lets padding through can be seen to.
    assert "2 boxes; 0, -1" in text(batch | {"mask": TWO_AND_ONE})


@pytest.mark.parametrize(
    "graphs", [GRAPHS, {"x": ones(2, 3, 2), "adj": ones(2, 3, 3)}], ids=["joined", "dense"]
)
def test_names_of_node_features_are_not_given_to_graph_labels(text, graphs):
    shown = text(graphs | {"label": tensor([0, 1])}, names=["C", "N"])
    assert "label 0" in shown and "label 1" in shown


def test_wrong_edges_are_pointed_out(text):
    assert "Graph 1: 2 nodes, 1 edge" in text(GRAPHS) and "Dashed" not in text(GRAPHS)
    shown = text({**GRAPHS, "edge_index": tensor([[0, 3, 4], [1, 2, 5]])})
    assert "1 edge from one graph to another" in shown
    assert "1 edge to a node that does not exist" in shown


@pytest.mark.full
def test_a_pyg_batch(views):
    geometric = pytest.importorskip("torch_geometric.data")
    graphs = [geometric.Data(m["x"], m["edge_index"]) for m in data.molecules()[:10]]
    view = views(geometric.Batch.from_data_list(graphs), limit=2)[0]
    assert "Graph 1: 18 nodes, 42 edges" in view.text and "first 2 of 10 graphs" in view.text
    assert where(pixels_of(view), SKY_BLUE).any()


def test_a_mask_of_numbers_is_not_a_volume(text):
    batch = {"input_ids": ones(2, 2).long(), "attention_mask": ones(2, 2, 2, 2)}
    assert text(batch).endswith("attention_mask: float32 [2, 2, 2, 2]")


def test_a_ring_is_laid_out_as_a_ring():
    points = place_nodes(6, np.array([range(6), [1, 2, 3, 4, 5, 0]]))
    sides = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1)
    assert np.allclose(sides, sides[0], rtol=0.02) and sides[0] > 0.5


def test_captions_stay_text(views):
    (view,) = views({"image": zeros(3, 9, 9), "caption": '"><b> $\\nonsense$ 猫'})
    html = view.rich()["text/html"]
    assert 'alt="Image 0' in html and "<b>" not in html and "&quot;&gt;&lt;b&gt;" in html


def test_real_coco(views, shared):
    folder = shared / "coco/val2017"
    instances = json.loads((folder / "instances.json").read_bytes())
    things = [thing for thing in instances["annotations"] if thing["image_id"] == 87038]
    boxes = tensor([[x, y, x + w, y + h] for x, y, w, h in (thing["bbox"] for thing in things)])
    target = {"boxes": boxes, "labels": [thing["category_id"] for thing in things]}
    target["iscrowd"] = [thing["iscrowd"] for thing in things]
    names = {category["id"]: category["name"] for category in instances["categories"]}
    with Image.open(folder / "images/000000087038.jpg") as image:
        (view,) = views((image, target), names=names)
    assert "17 boxes" in view.text and "skateboard" in view.text and "crowd" in view.text
    assert where(pixels_of(view), ORANGE).any()


def test_drawing_changes_no_input_setting_or_random_state(views):
    import matplotlib

    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist()
        return generators, torch.get_rng_state().tolist(), dict(dict.items(matplotlib.rcParams))

    batch, before = dict(GRAPHS), state()
    views(batch)[0].rich()
    assert state() == before and batch.keys() == GRAPHS.keys()


def test_a_kernel_gets_rich_output_and_no_pyplot():
    code = (
        "import sys, torch\n"
        "from collatelab import show\n"
        "show(torch.ones(2, 2))\n"
        "assert 'matplotlib' not in sys.modules\n"
        "show(torch.ones(3, 20, 20))\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    grid, picture = NotebookClient(notebook, timeout=120).execute().cells[0].outputs
    assert set(grid.data) == {"text/plain", "text/html"}
    assert set(picture.data) == {"text/plain", "text/html", "image/png"}


KEYS = "x adj edge_index batch mask lengths image images boxes labels masks iscrowd audio input_ids"
TENSORS = st.builds(
    lambda shape, dtype, value: torch.full(shape, value).to(dtype),
    st.lists(st.sampled_from([0, 1, 2, 2, 3, 4]), max_size=4),
    st.sampled_from([torch.int64, torch.float32, torch.bool, torch.uint8, torch.bfloat16]),
    st.sampled_from([0, 1, 2, -1]),
)
ANYTHING = st.recursive(
    st.one_of(TENSORS, TENSORS.map(lambda t: t.float().numpy()), st.sampled_from([None, 1, "a"])),
    lambda parts: st.one_of(
        st.lists(parts, max_size=3),
        st.lists(parts, max_size=3).map(tuple),
        st.dictionaries(st.sampled_from(KEYS.split()), parts, max_size=4),
    ),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
@given(batch=ANYTHING, time_first=st.sampled_from([None, True]))
def test_any_malformed_batch_is_still_described(text, batch, time_first):
    assert text(batch, time_first=time_first)


def test_a_figure_is_shown_with_its_alt_text(text):
    figure, axes = plt.subplots(figsize=(1, 1))
    axes.plot([1, 2])
    assert 'alt="A &quot;line&quot;"' in figure_view(figure, 'A "line"').rich()["text/html"]
    assert not plt.get_fignums()
    assert text(figure, alt="A line") == "A line"
