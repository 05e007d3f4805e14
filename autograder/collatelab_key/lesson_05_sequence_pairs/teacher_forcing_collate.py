import random
from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.course.mistakes import Edit
from collatelab.exercise import Call, Exercise, Mistake, Named, call, common, smaller_batches
from collatelab_key.draw import LARGE_IDS
from collatelab_key.lesson_05_sequence_pairs._mistakes import padded_at_the_top, reshaped
from collatelab_key.lesson_05_sequence_pairs._pairs import (
    Pair,
    columns,
    pairs,
    random_pairs,
    real_pairs,
    shorter,
)

Batch = dict[str, Tensor]
IGNORED = -100


def reference(batch: list[Pair], pad_id: int = 0, start_id: int = 1, end_id: int = 2) -> Batch:
    return {
        "src": columns([src.tolist() for src, _ in batch], pad_id),
        "src_length": torch.tensor([len(src) for src, _ in batch]),
        "trg_in": columns([[start_id, *trg.tolist()] for _, trg in batch], pad_id),
        "trg_out": columns([[*trg.tolist(), end_id] for _, trg in batch], IGNORED),
    }


exercise = Exercise(
    "teacher_forcing_collate",
    reference,
    points=3,
    fields=("src", "src_length", "trg_in", "trg_out"),
    shrink=partial(smaller_batches, shorten=shorter),
    hints=[
        "Add the BOS and EOS tokens to each target before you pad. After padding, the end of a "
        "column is no longer the end of its target.",
        "Make two lists of tensors from the targets, one with `start_id` in front and one with "
        "`end_id` behind. Pad each list with its own value.",
        'With `end = torch.tensor([end_id])`, `"trg_out"` is `pad_sequence([torch.cat([trg, end]) '
        'for _, trg in batch], padding_value=-100)`. `"trg_in"` has `start_id` first, and '
        "`pad_id` for padding.",
    ],
    why="The special tokens are added before padding, so the EOS token comes directly after each "
    "target. The -100 is written as padding, and not found by comparing values, so it never "
    "hides a real token.",
)
exercise.point(
    '`"trg_in"` is `start_id` and the target, and `"trg_out"` is the target, `end_id`, then -100.',
    "trg_in",
    "trg_out",
)
exercise.point("Column `i` has source `i` too, with its true length.", "src", "src_length")
exercise.clause(
    "The special ids are those given, and may equal each other or occur in the data.",
    groups=["special ids"],
)
exercise.clause(
    "A sequence may be empty, long or alone, and ids arrive exactly as they were.",
    groups=["edges", "real words"],
)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(pairs(([3, 4, 8], [5]), ([9], [6, 7])))
    yield call(pairs(([7, 6, 5], [4]), ([3], [9, 8])))
    yield call(pairs(([3], [5, 6, 7]), ([4, 9], [8])))
    for count in (3, 5):
        yield call(random_pairs(rng, count))


@exercise.cases("special ids", weight=3)
def special_ids(rng: random.Random) -> Iterator[Call]:
    yield call(pairs(([3], [5, 6]), ([4, 4], [8])), pad_id=9)
    yield call(pairs(([3], [5, 6])), start_id=7, end_id=8)
    yield call(pairs(([3, 0], [0, 5]), ([0], [6])))
    yield call(pairs(([3], [5, 6]), ([4, 2], [8])), pad_id=2)
    yield call(pairs(([1, 2], [2, 1, 2]), ([2], [1])))
    yield call(pairs(([3], [5, 6]), ([4, 4], [8])), 0, 0, 0)
    yield call(random_pairs(rng, 3), *rng.sample(range(100, 200), 3))


@exercise.cases("edges", weight=2)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(pairs(([3], [4])))
    yield call(pairs(([], [5, 6, 7]), ([3], [])))
    yield call(pairs(([3], []), ([], [5])))
    yield call(pairs(([], []), ([], [])))
    yield call(pairs((LARGE_IDS, [3]), ([4], LARGE_IDS)), *LARGE_IDS)
    long = rng.choices(range(3, 10), k=rng.randint(520, 600))
    yield call(pairs(([3], long), (long[5:], [4])))


@exercise.cases("real words", weight=1)
def real(rng: random.Random) -> Iterator[Call]:
    yield call(real_pairs(rng, 40))


@exercise.also_right
def with_buffers(batch: list[Pair], pad_id: int = 0, start_id: int = 1, end_id: int = 2) -> Batch:
    lengths = torch.tensor([len(src) for src, _ in batch])
    sources = torch.full((int(lengths.max()), len(batch)), pad_id)
    given = torch.full((max(len(trg) for _, trg in batch) + 1, len(batch)), pad_id)
    wanted = torch.full_like(given, -100)
    given[0] = start_id
    for i, (src, trg) in enumerate(batch):
        sources[: len(src), i] = src
        given[1 : len(trg) + 1, i] = wanted[: len(trg), i] = trg
        wanted[len(trg), i] = end_id
    return {"trg_out": wanted, "trg_in": given, "src": sources, "src_length": lengths}


@exercise.also_right
def padded_then_marked(
    batch: list[Pair], pad_id: int = 0, start_id: int = 1, end_id: int = 2
) -> Batch:
    sources, targets = map(list, zip(*batch))
    ended = [F.pad(trg, (0, 1), value=end_id) for trg in targets]
    body = pad_sequence(targets, padding_value=pad_id)
    return {
        "src": pad_sequence(sources, True, pad_id).T,
        "src_length": torch.LongTensor([src.numel() for src in sources]),
        "trg_in": torch.cat([torch.full((1, len(batch)), start_id), body]),
        "trg_out": pad_sequence(ended, True, -100).T,
    }


PADDED = ("src", "trg_in", "trg_out")


def targets(given: Named, before: list[int], after: list[int], pad: int) -> Tensor:
    return columns([[*before, *trg.tolist(), *after] for _, trg in given["batch"]], pad)


exercise.shares(
    "slip",
    Mistake(
        "special-ids-hard-coded",
        "The BOS token is always 1 and the EOS token always 2, whatever the arguments say. "
        "Another vocabulary numbers them differently, so use `start_id` and `end_id`.",
        edit=Edit(arguments=lambda _: {"start_id": 1, "end_id": 2}),
    ),
    common.argument_ignored("pad_id", name="pad-id-hard-coded"),
    common.as_float32("trg_in", "trg_out"),
    common.through_float32("trg_in", "trg_out"),
    common.pad_through_float32("pad_id"),
    common.transposed(*PADDED, name="batch-first"),
    padded_at_the_top(
        src=lambda pair: len(pair[0]),
        trg_in=lambda pair: len(pair[1]) + 1,
        trg_out=lambda pair: len(pair[1]) + 1,
    ),
)
exercise.shares(
    "misses",
    Mistake(
        "start-and-end-swapped",
        'The input begins with `end_id`, and `"trg_out"` finishes with `start_id`.',
        edit=Edit(arguments=lambda g: {"start_id": g["end_id"], "end_id": g["start_id"]}),
    ),
    reshaped(*PADDED),
    common.lengths_after_padding("src_length"),
    common.sorted_by_length("batch", lambda pair: len(pair[0])),
)


@exercise.edit(
    "end-after-the-filler",
    "`end_id` is in the last step of every column, so a short target has padding before its "
    "EOS token. Add it to each target before you pad.",
    "misses",
)
def ends_late(fields: Named, given: Named) -> Named:
    return {"trg_out": F.pad(targets(given, [], [], IGNORED), (0, 0, 0, 1), value=given["end_id"])}


@exercise.edit(
    "end-never-added",
    '`"trg_out"` has no `end_id`, so a model would never learn to stop. Add it to each target.',
    "misses",
)
def endless(fields: Named, given: Named) -> Named:
    return {"trg_out": targets(given, [], [], IGNORED)}


@exercise.edit(
    "start-never-added",
    '`"trg_in"` has no `start_id`, so at each step a model is shown the token that it should '
    "predict.",
    "misses",
)
def startless(fields: Named, given: Named) -> Named:
    return {"trg_in": targets(given, [], [], given["pad_id"])}


@exercise.edit(
    "answers-not-shifted",
    '`"trg_out"` begins with `start_id`, as the input does, so a model would learn to copy. It '
    "should be one step ahead.",
    "misses",
)
def unshifted(fields: Named, given: Named) -> Named:
    return {"trg_out": targets(given, [given["start_id"]], [given["end_id"]], IGNORED)}


@exercise.edit(
    "answers-hold-the-input",
    '`"trg_out"` holds what belongs in `"trg_in"`. It should be one step ahead of that, and finish '
    "with `end_id`.",
    "misses",
)
def copied(fields: Named, given: Named) -> Named:
    return {"trg_out": fields["trg_in"]}


@exercise.edit(
    "input-holds-the-answers",
    '`"trg_in"` holds what belongs in `"trg_out"`. It should be one step behind that, and begin '
    "with `start_id`.",
    "misses",
)
def given_away(fields: Named, given: Named) -> Named:
    return {"trg_in": targets(given, [], [given["end_id"]], IGNORED)}


@exercise.edit(
    "end-added-to-the-input",
    '`"trg_in"` has `end_id` after each target, so it is one step too long. Nothing is '
    'predicted from the EOS token, so only `"trg_out"` needs it.',
    "misses",
)
def both_ends(fields: Named, given: Named) -> Named:
    return {"trg_in": targets(given, [given["start_id"]], [given["end_id"]], given["pad_id"])}


@exercise.edit(
    "filler-is-scored",
    '`"trg_out"` is padded with `pad_id`, so by default the loss would reward the model for '
    "predicting padding. Which value does `cross_entropy` skip?",
    "misses",
)
def pads_answers(fields: Named, given: Named) -> Named:
    answers = fields["trg_out"]
    return {"trg_out": answers.masked_fill(answers == IGNORED, given["pad_id"])}


@exercise.edit(
    "ignored-by-value",
    'Every token in `"trg_out"` that equals `pad_id` becomes -100, even a real one, and even '
    "the EOS token when the two share an id. Pad with -100 in the first place.",
    "slip",
)
def compares_with_pad(fields: Named, given: Named) -> Named:
    answers = fields["trg_out"]
    return {"trg_out": answers.masked_fill(answers == given["pad_id"], IGNORED)}


@exercise.edit(
    "ignore-index-in-the-input",
    '`"trg_in"` is padded with -100, and an embedding has no such token. Only `"trg_out"` '
    "takes -100. What should the input be padded with?",
    "misses",
)
def ignores_input(fields: Named, given: Named) -> Named:
    return {"trg_in": targets(given, [given["start_id"]], [], IGNORED)}


@exercise.edit(
    "lengths-from-values",
    "The lengths count the tokens that differ from `pad_id`, but a real token can equal it too. "
    "Measure each source before it is padded.",
    "slip",
)
def counts_non_pad(fields: Named, given: Named) -> Named:
    return {"src_length": (fields["src"] != given["pad_id"]).sum(0)}


@exercise.edit(
    "end-left-in-the-input",
    'A short target keeps `end_id` in `"trg_in"`, as happens when one padded tensor is sliced '
    "twice. Much code does that, and it does no harm, but this contract wants `pad_id` "
    "there. Build the input from `start_id` and the target only.",
    "slip",
    convention=True,
)
def sliced_twice(fields: Named, given: Named) -> Named:
    return {"trg_in": targets(given, [given["start_id"]], [given["end_id"]], given["pad_id"])[:-1]}
