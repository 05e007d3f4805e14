import random
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab import data
from collatelab.course.mistakes import Edit, Stage
from collatelab.exercise import Call, Exercise, Mistake, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS, numbered, uneven_lengths

Sample = dict[str, Any]
Batch = dict[str, Any]


def joined(batch: list[Sample]) -> Batch:
    waves = [sample["waveform"] for sample in batch]
    longest = max(wave.shape[1] for wave in waves)
    padded = [torch.hstack([w, torch.zeros(len(w), longest - w.shape[1])]) for w in waves]
    return {
        "waveforms": torch.stack(padded),
        "lengths": torch.tensor([wave.shape[1] for wave in waves]),
        "labels": torch.tensor([sample["label"] for sample in batch]),
        "texts": [sample["text"] for sample in batch],
    }


def reference(batch: list[Sample]) -> Batch:
    if any(sample["sample_rate"] != batch[0]["sample_rate"] for sample in batch):
        raise ValueError("The sample rates differ.")
    return joined(batch)


def shorter(sample: Sample) -> list[Sample]:
    return [
        sample | {"waveform": sample["waveform"][:, : sample["waveform"].shape[1] // 2].clone()}
    ]


exercise = Exercise(
    "audio_collate",
    reference,
    points=2,
    fields=("waveforms", "lengths", "labels", "texts"),
    shrink=partial(smaller_batches, shorten=shorter),
    hints=[
        "Check the rates first. Then remember that time is the last dimension: `len(waveform)` "
        "counts channels.",
        "A set of the rates has one item when they all agree. A length is `waveform.shape[-1]`. "
        "Pad each waveform to the longest, and `torch.stack` them.",
        "Each padded waveform is `F.pad(waveform, (0, longest - waveform.shape[-1]))`. The texts "
        "stay as they are, in a list, because a tensor cannot hold strings.",
    ],
    why="One pair of amounts pads the last dimension, however many channels there are. The "
    "lengths come from the shapes, because real silence looks just like padding. A mixture of "
    "rates is refused here, since nothing later could notice it.",
)
exercise.point(
    'Row `i` of `"waveforms"` is waveform `i`, then zeros to the longest time.', "waveforms"
)
exercise.point(
    "Each recording has its own length in time, its label and its text.",
    "lengths",
    "labels",
    "texts",
)
exercise.clause(
    "It raises `ValueError` if the sample rates are not all equal.", groups=["sample rates"]
)
exercise.clause(
    "A recording may have several channels, be empty or end in silence, and any one rate is fine.",
    groups=["channels and edges", "real recordings"],
)
exercise.feature(
    "there is more than one channel",
    lambda given: len(given["batch"][0]["waveform"]) > 1,
    lambda given: [{"batch": [s | {"waveform": s["waveform"][:1]} for s in given["batch"]]}],
)
exercise.feature(
    "the sample rate is not 8000",
    lambda given: {sample["sample_rate"] for sample in given["batch"]}.isdisjoint([8000]),
    lambda given: [{"batch": [sample | {"sample_rate": 8000} for sample in given["batch"]]}],
)


def samples(*waves: Tensor, rate: int = 8000, first_label: int = 1) -> list[Sample]:
    words = ["one", "Two.", "", "a b", "five"]
    return [
        {
            "waveform": w,
            "label": first_label + 2 * i % 5,
            "text": words[(first_label + i) % 5],
            "sample_rate": rate,
        }
        for i, w in enumerate(waves)
    ]


def mono(*values: float) -> Tensor:
    return torch.tensor([values], dtype=torch.float32)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(samples(mono(0.5, -0.25, 0.1), mono(0.75)))
    yield call(samples(mono(-0.5, 0.3, 0.2), mono(-1.0), first_label=0))
    yield call(samples(mono(0.75), mono(0.5, -0.25, 0.1)))
    waves = [numbered(rng, 1, length) / 128 for length in uneven_lengths(rng, 4)]
    yield call(samples(*waves, first_label=rng.randrange(10)))


@exercise.cases("channels and edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(
        samples(torch.tensor([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]), torch.tensor([[0.7], [0.8]]))
    )
    yield call(samples(mono(0.5, 0.0), mono(0.0)))
    yield call(samples(mono(0.5), rate=44100))
    yield call(samples(mono(), mono(1.5, -2.0), rate=16000))
    yield call(samples(mono(0.5, 0.25), mono(0.1), mono(), first_label=LARGE_IDS[1]))
    yield call(samples(mono(), mono()))
    yield call(samples(*[numbered(rng, n, 6).mT / 128 for n in uneven_lengths(rng, 3, 5)]))


@exercise.cases("sample rates", weight=2)
def rates(rng: random.Random) -> Iterator[Call]:
    for given in ((8000, 16000), (44100, 8000, 8000), (8000, 22050, 8000), (16000, 16000, 8000)):
        batch = samples(*[mono(0.5) for _ in given])
        yield call([s | {"sample_rate": rate} for s, rate in zip(batch, given)]).raising(ValueError)
    yield call(samples(mono(0.5)) + samples(mono(), rate=8001)).raising(ValueError)


@cache
def _recordings() -> list[Sample]:
    return [sample for sample in data.recordings() if sample["waveform"].shape[1] < 7000]


@exercise.cases("real recordings", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(rng.sample(_recordings(), 2))


@exercise.also_right
def with_time_moved_first(batch: list[Sample]) -> Batch:
    rates = [sample["sample_rate"] for sample in batch]
    if min(rates) != max(rates):
        raise ValueError(rates)
    steps = [sample["waveform"].T for sample in batch]
    return {
        "texts": tuple(sample["text"] for sample in batch),
        "labels": torch.LongTensor([sample["label"] for sample in batch]),
        "lengths": torch.LongTensor([len(each) for each in steps]),
        "waveforms": pad_sequence(steps, batch_first=True).transpose(1, 2),
    }


@exercise.also_right
def with_a_buffer(batch: list[Sample]) -> Batch:
    lengths = torch.tensor([sample["waveform"].size(1) for sample in batch])
    waveforms = torch.zeros(len(batch), len(batch[0]["waveform"]), int(lengths.max()))
    for i, sample in enumerate(batch):
        if sample["sample_rate"] != batch[-1]["sample_rate"]:
            raise ValueError(f"Sample {i} has another rate.")
        waveforms[i, :, : lengths[i]] = sample["waveform"]
    labels = torch.tensor([sample["label"] for sample in batch])
    texts = [sample["text"] for sample in batch]
    return {"waveforms": waveforms, "lengths": lengths, "labels": labels, "texts": texts}


def duration(sample: Sample) -> int:
    return sample["waveform"].shape[1]


def sizes(given: Named) -> list[int]:
    return [*map(duration, given["batch"])]


exercise.shares(
    "slip",
    common.padded_on_the_left(sizes, "waveforms", dim=2),
    common.left_as_list("lengths"),
    common.left_as_list("labels"),
    Mistake(
        "time-before-channels",
        "Your waveforms are `[B, T, C]`, as an RNN would want them. This contract keeps time "
        "last, as `nn.Conv1d` does, so swap the two dimensions back.",
        is_convention=True,
        edit=Edit(fields=lambda f, _: {"waveforms": f["waveforms"].mT}, stage=Stage.LAYOUT),
    ),
)
exercise.shares(
    "misses",
    common.lengths_after_padding("lengths"),
    common.padding_never_written(sizes, "waveforms", dim=2),
    common.sorted_by_length("batch", duration),
    common.full_rows_wiped(sizes, "waveforms", 0, dim=2),
)
exercise.shares("no-work", common.never_copied("waveforms", 0))


@exercise.edit(
    "lengths-count-channels",
    "The lengths are the number of channels. `len(waveform)` measures the first dimension. Which "
    "dimension is time?",
    "misses",
)
def first_dimension(fields: Named, given: Named) -> Named:
    return {"lengths": torch.tensor([len(sample["waveform"]) for sample in given["batch"]])}


@exercise.edit(
    "lengths-count-every-channel",
    "The lengths are right for mono, but with more channels they count the values in all of them. "
    "Take the size of the time dimension only.",
    "slip",
)
def all_values(fields: Named, given: Named) -> Named:
    return {"lengths": torch.tensor([sample["waveform"].numel() for sample in given["batch"]])}


@exercise.edit(
    "silence-taken-for-filler",
    "The lengths leave out the steps that are 0, but real audio has silence in it. Measure "
    "each waveform's shape before you pad.",
    "slip",
)
def counts_non_zero(fields: Named, given: Named) -> Named:
    return {"lengths": (fields["waveforms"] != 0).any(1).sum(1)}


@exercise.edit(
    "only-the-first-channel",
    "Every channel after the first is lost. Pad the whole `[C, T_i]` tensor.",
    "slip",
)
def first_channel(fields: Named, given: Named) -> Named:
    return {"waveforms": fields["waveforms"][:, :1]}


@exercise.mistake(
    "rates-not-checked",
    "Recordings of different sample rates are batched with no error, so a model would hear "
    "some at the wrong speed. Compare the rates, and raise `ValueError`.",
    "slip",
)
def any_rates(batch: list[Sample]) -> Batch:
    return joined(batch)


@exercise.mistake(
    "only-some-rates-compared",
    "Some mixtures of sample rates raise `ValueError`, but not one whose first and last rates "
    "agree. Compare all of them.",
    "slip",
)
def first_and_last(batch: list[Sample]) -> Batch:
    reference([batch[0], batch[-1]])
    return joined(batch)
