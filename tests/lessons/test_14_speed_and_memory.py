import gc
import itertools
import operator
import sys
import tracemalloc
from functools import partial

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


@pytest.mark.parametrize(
    "answer", [library, library_in_inference_mode, mapped, numpy_pad, numpy_lists, numpy_mapped]
)
def test_other_loops_get_the_points_for_correctness_only(answer):
    assert verdict_on(fast_pad_batch.exercise, answer, seed=0).score == 1.5


@pytest.mark.full
@pytest.mark.parametrize("module", [fast_pad_batch, fast_graph_collate])
def test_the_named_loops_get_the_points_for_correctness_only(module):
    loops = [m for m in module.exercise.mistakes if "loop" in m.name or "lists" in m.name]
    assert len(loops) >= 4
    assert {verdict_on(module.exercise, m.answer, seed=0).score for m in loops} == {1.5}


def test_operations_inside_a_composite_are_counted_and_views_are_not():
    assert count(pad_sequence, SEQUENCES).torch_operations >= len(SEQUENCES)
    assert count(torch.cat, SEQUENCES).torch_operations == 1
    assert count(lambda: [s[:1].view(-1).numpy() for s in SEQUENCES]).torch_operations == 0


def test_numpy_is_counted_where_it_is_used_and_not_where_a_size_is_read():
    arrays = [sequence.numpy() for sequence in SEQUENCES]
    assert count(lambda: [array + 1 for array in arrays]).numpy_operations >= 99
    assert count(lambda: [arrays[i] + 1 for i in range(100)]).numpy_operations >= 99
    assert count(lambda: np.array([len(a) + a.shape[0] for a in arrays])).numpy_operations <= 3


def test_a_mapped_ufunc_gets_the_points_for_correctness_only():
    def answer(batch):
        result = fast_graph_collate.joined(batch)
        edges = map(np.add, [graph["edge_index"].numpy() for graph in batch], result["ptr"].numpy())
        return result | {"edge_index": torch.from_numpy(np.concatenate(list(edges), axis=1))}

    assert verdict_on(fast_graph_collate.exercise, answer, seed=0).score == 1.5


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
        return *traced, gc.isenabled(), map, itertools.starmap

    before = hooks()
    for counter in (python_work, torch_work, bytes_held):
        with pytest.raises(ZeroDivisionError):
            counter(lambda: 1 / 0)
    assert hooks() == before
