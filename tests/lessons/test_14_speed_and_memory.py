import functools
import gc
import itertools
import operator
import sys
import tracemalloc
from functools import partial, reduce

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from collatelab import data
from collatelab.authoring.answers import verdict_on
from collatelab.runtime.counting import bytes_held, count, python_work, torch_work
from collatelab.runtime.state import uninitialised_memory_filled
from collatelab_key.lesson_14_speed_and_memory import (
    fast_graph_collate,
    fast_pad_batch,
    packed_strings,
    preallocated_image_collate,
)
from support.wrong_answers import verdict

SEQUENCES = [torch.arange(1 + i % 7) for i in range(100)]


def test_padding_agrees_with_pad_sequence():
    padded, lengths = fast_pad_batch.reference(SEQUENCES, -1)
    assert torch.equal(padded, pad_sequence(SEQUENCES, batch_first=True, padding_value=-1))
    assert lengths.tolist() == [len(sequence) for sequence in SEQUENCES]


def test_filler_is_written_even_when_empty_memory_is_loud():
    with uninitialised_memory_filled():
        padded, _ = fast_pad_batch.reference([torch.tensor([1, 2, 3]), torch.tensor([4])])
    assert padded.tolist() == [[1, 2, 3], [4, 0, 0]]


def test_graphs_agree_with_pyg():
    pyg = pytest.importorskip("torch_geometric.data")
    molecules = data.molecules()[:64]
    graphs = [pyg.Data(x=m["x"], edge_index=m["edge_index"], y=m["y"]) for m in molecules]
    want = pyg.Batch.from_data_list(graphs).to_dict()
    torch.testing.assert_close(fast_graph_collate.reference(molecules), want, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_images_agree_with_a_nested_tensor():
    images = [photo["image"].float() for photo in data.photos(rgb=True)[:3]]
    batch = preallocated_image_collate.reference([{"image": i, "label": 0} for i in images], 7)
    assert torch.equal(batch["images"], torch.nested.nested_tensor(images).to_padded_tensor(7))


def test_packed_strings_read_as_the_list_does():
    strings = ["é猫", "", "a\0", *data.glosses().texts[:50]]
    assert list(packed_strings.Reference(strings)) == strings


def lengths_of(sequences):
    return torch.tensor([len(sequence) for sequence in sequences])


def library(sequences, pad_value=0):
    return pad_sequence(sequences, True, pad_value), lengths_of(sequences)


@torch.inference_mode()
def library_in_inference_mode(sequences, pad_value=0):
    return library(sequences, pad_value)


def mapped(sequences, pad_value=0):
    longest = max(map(len, sequences))
    rows = map(lambda s: F.pad(s, (0, longest - len(s)), value=pad_value), sequences)  # noqa: C417
    return torch.stack(list(rows)), lengths_of(sequences)


def numpy_pad(sequences, pad_value=0):
    longest = max(map(len, sequences))
    rows = [np.pad(s.numpy(), (0, longest - len(s)), constant_values=pad_value) for s in sequences]
    return torch.from_numpy(np.stack(rows)), lengths_of(sequences)


def numpy_lists(sequences, pad_value=0):
    longest = max(map(len, sequences))
    rows = [s.numpy().tolist() + [pad_value] * (longest - len(s)) for s in sequences]
    return torch.from_numpy(np.array(rows, sequences[0].numpy().dtype)), lengths_of(sequences)


def numpy_mapped(sequences, pad_value=0):
    arrays = [sequence.numpy() for sequence in sequences]
    padded = np.full((len(arrays), max(map(len, arrays))), pad_value, arrays[0].dtype)
    list(map(operator.setitem, padded, map(slice, map(len, arrays)), arrays))
    return torch.from_numpy(padded), lengths_of(sequences)


def token_by_token(sequences, pad_value=0):
    padded = sequences[0].new_full((len(sequences), max(map(len, sequences))), pad_value)
    for row, sequence in enumerate(sequences):
        for column, token in enumerate(sequence):
            padded[row, column] = token
    return padded, lengths_of(sequences)


def column_by_column(sequences, pad_value=0):
    lengths = lengths_of(sequences)
    values = torch.cat([*sequences, sequences[0].new_full((1,), pad_value)])
    starts = lengths.cumsum(0) - lengths
    padded = values.new_empty(len(sequences), int(lengths.max()))
    for column in range(padded.shape[1]):
        padded[:, column] = values[torch.where(column < lengths, starts + column, -1)]
    return padded, lengths


def plain_python(sequences, pad_value=0):
    longest = max(map(len, sequences))
    rows = [[pad_value] * longest for _ in sequences]
    for row, sequence in zip(rows, sequences):
        for column, token in enumerate(sequence.tolist()):
            row[column] = token
    return torch.tensor(rows, dtype=sequences[0].dtype), lengths_of(sequences)


def reduced(sequences, pad_value=0):
    reduce(np.maximum, map(len, sequences))
    return fast_pad_batch.reference(sequences, pad_value)


def graph_by_graph(batch):
    result = fast_graph_collate.reference(batch)
    edges = map(torch.add, [graph["edge_index"] for graph in batch], result["ptr"])
    return result | {"edge_index": torch.cat(list(edges), dim=1)}


def graphs_by_ufunc(batch):
    result = fast_graph_collate.reference(batch)
    edges = map(np.add, [graph["edge_index"].numpy() for graph in batch], result["ptr"].numpy())
    return result | {"edge_index": torch.from_numpy(np.concatenate(list(edges), axis=1))}


def owners_in_lists(batch):
    owners = itertools.chain(*([i] * len(graph["x"]) for i, graph in enumerate(batch)))
    return fast_graph_collate.reference(batch) | {"batch": torch.tensor(list(owners))}


def node_by_node(batch):
    owners = [i for i, graph in enumerate(batch) for _ in range(len(graph["x"]))]
    return fast_graph_collate.reference(batch) | {"batch": torch.tensor(owners)}


def padded_then_stacked(batch, pad_value=0):
    result = preallocated_image_collate.blank(batch, pad_value)
    height, width = result["images"].shape[2:]
    images = [sample["image"] for sample in batch]
    rows = [
        F.pad(i, (0, width - i.shape[2], 0, height - i.shape[1]), value=pad_value) for i in images
    ]
    return result | {"images": torch.stack(rows)}


def line_by_line(batch, pad_value=0):
    result = preallocated_image_collate.blank(batch, pad_value)
    for slot, image in zip(result["images"], (sample["image"] for sample in batch)):
        list(map(torch.Tensor.copy_, slot[:, :, : image.shape[2]].unbind(1), image.unbind(1)))
    return result


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("module", "answer", "mistake", "share"),
    [
        (fast_pad_batch, library, "torch-loop-over-sequences", 0.15),
        (fast_pad_batch, reduced, "numpy-loop-over-sequences", 0.15),
        (fast_graph_collate, graph_by_graph, "torch-loop-over-graphs", 0.15),
        (preallocated_image_collate, padded_then_stacked, "allocates-more-than-the-batch", 0.15),
        full(fast_pad_batch, library_in_inference_mode, "torch-loop-over-sequences", 0.15),
        full(fast_pad_batch, mapped, "torch-loop-over-sequences", 0.15),
        full(fast_pad_batch, numpy_pad, "numpy-loop-on-any-batch", 0.15),
        full(fast_pad_batch, numpy_lists, "through-python-lists", 0.15),
        full(fast_pad_batch, numpy_mapped, "numpy-loop-over-sequences", 0.15),
        full(fast_pad_batch, token_by_token, "torch-loop-over-tokens", 0.15),
        full(fast_pad_batch, column_by_column, "torch-loop-over-positions", 0.4),
        full(fast_pad_batch, plain_python, "python-loop-over-tokens", 0.15),
        full(fast_graph_collate, graphs_by_ufunc, "numpy-loop-over-graphs", 0.15),
        full(fast_graph_collate, owners_in_lists, "through-python-lists", 0.4),
        full(fast_graph_collate, node_by_node, "python-loop-over-nodes-or-edges", 0.15),
        full(preallocated_image_collate, line_by_line, "copied-in-small-pieces", 0.4),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)).rpartition("memory.")[2],
)
def test_a_right_but_slow_answer_is_named_and_misses_the_point(module, answer, mistake, share):
    result = verdict_on(module.exercise, answer, seed=0)
    assert mistake in result.mistakes
    assert result.score == pytest.approx(share * result.max_score)
    assert result.under("fields").score == result.max_score / 2


def test_a_list_of_strings_does_no_work():
    code = """
class PackedStrings(Dataset):
    def __init__(self, strings):
        self.items = [string.encode() for string in strings]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index].decode()
"""
    result = verdict("PackedStrings", code)
    assert (result.mistakes, result.band) == (["an-object-for-each-string"], "no-work")


def test_operations_inside_a_composite_are_counted_and_views_are_not():
    assert count(pad_sequence, SEQUENCES).torch_operations >= len(SEQUENCES)
    assert count(torch.cat, SEQUENCES).torch_operations == 1
    assert count(lambda: [s[:1].view(-1).numpy() for s in SEQUENCES]).torch_operations == 0


def test_numpy_is_counted_where_it_is_used_and_not_where_a_size_is_read():
    arrays = [sequence.numpy() for sequence in SEQUENCES]
    assert count(lambda: [array + 1 for array in arrays]).numpy_operations >= 99
    assert count(lambda: [arrays[i] + 1 for i in range(100)]).numpy_operations >= 99
    assert count(lambda: np.array([len(a) + a.shape[0] for a in arrays])).numpy_operations <= 3


ARRAYS = [sequence.numpy() for sequence in SEQUENCES]


@pytest.mark.parametrize(
    ("turns", "operations"),
    [
        (lambda: map(np.add, ARRAYS, range(100)), 100),
        (lambda: map(partial(np.add, 1), ARRAYS), 100),
        (lambda: map(np.add.reduce, ARRAYS), 100),
        (lambda: map(np.arange, range(100)), 100),
        (lambda: map(np.ndarray.copy, ARRAYS), 100),
        (lambda: map(ARRAYS[0].__add__, range(100)), 100),
        (lambda: itertools.starmap(operator.add, enumerate(ARRAYS)), 100),
        (lambda: [functools.reduce(np.add, range(101))], 100),
        (lambda: [reduce(np.add, range(101))], 100),
        (lambda: itertools.accumulate(range(101), func=np.add), 100),
        (lambda: itertools.accumulate([ARRAYS[0]] * 101), 100),
        (lambda: filter(np.ndarray.argmax, ARRAYS), 100),
        (lambda: itertools.accumulate(map(len, ARRAYS), initial=0), 0),
        (lambda: [reduce(max, map(len, ARRAYS))], 0),
        (lambda: filter(None, range(100)), 0),
        (lambda: map(len, ARRAYS), 0),
        (lambda: map(operator.attrgetter("size"), ARRAYS), 0),
        (lambda: map(operator.add, range(100), range(100)), 0),
        (lambda: map(torch.Tensor.numpy, SEQUENCES), 0),
        (lambda: map(np.asarray, SEQUENCES), 0),
    ],
)
def test_each_turn_of_a_map_counts_unless_it_reads_a_size_or_takes_a_view(turns, operations):
    assert python_work(lambda: list(turns())).numpy_operations - operations in (0, 1)


def test_watching_a_map_adds_no_lines():
    assert python_work(lambda: list(map(np.negative, ARRAYS))).lines == 1


def test_a_running_tracer_does_not_see_the_counted_calls():
    def action():
        return torch.zeros(1)

    seen, before = [], sys.gettrace()
    sys.settrace(lambda frame, *_: seen.append(frame.f_code))
    try:
        count(action)
    finally:
        sys.settrace(before)
    assert seen.count(action.__code__) == 1  # the call that warms up


def test_lines_are_counted_in_whatever_is_called():
    def loop(n):
        for _ in range(n):
            pass

    assert count(lambda: loop(200)).lines - count(lambda: loop(100)).lines == 200


def test_numbers_are_counted_in_both_directions():
    values = torch.arange(50)
    assert count(lambda: torch.tensor(values.tolist())).numbers == 100
    assert count(lambda: values.numpy().tolist()).numbers == 50
    assert count(lambda: torch.tensor(values.numpy())).numbers == 0


@pytest.mark.parametrize(
    ("action", "total", "peak"),
    [
        (lambda: torch.zeros(10**6, dtype=torch.uint8).add_(1)[1:], 1, 1),
        (lambda: torch.zeros(10**6, dtype=torch.uint8) + 1 + 1, 3, 2),
        (lambda: torch.from_numpy(np.zeros(10**6, np.uint8)), 1, 1),
        (lambda: torch.ones(10**6, out=torch.empty(0)), 4, 4),
        (lambda: bytearray(10**6), 1, 1),
    ],
)
def test_megabytes_are_counted_once(action, total, peak):
    counts = count(action)
    assert (round(counts.bytes / 1e6, 1), round(counts.peak_bytes / 1e6, 1)) == (total, peak)


def test_bytes_held_leaves_out_what_was_freed():
    def build():
        return (torch.zeros(10**6) + 1), np.zeros(10**6, np.uint8).copy()

    assert round(bytes_held(build) / 1e6, 1) == 5


def test_a_limit_ends_an_endless_loop():
    def endless():
        while True:
            torch.zeros(1)

    assert torch_work(endless, 20).operations == {"zeros": 20}
    assert python_work(endless, 20).lines == 20


def test_an_error_passes_through_and_leaves_no_hook_behind():
    def hooks():
        traced = sys.gettrace(), sys.getprofile(), tracemalloc.is_tracing()
        return *traced, gc.isenabled(), map, itertools.starmap, functools.reduce, reduce

    before = hooks()
    for counter in (python_work, torch_work, bytes_held):
        with pytest.raises(ZeroDivisionError):
            counter(lambda: 1 / 0)
    assert hooks() == before
