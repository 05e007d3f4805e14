import random
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from collatelab.exercise import Call, Exercise, Named, call, source
from collatelab_key.draw import uneven_lengths

Answer = Callable[..., Tensor]


def reference(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    alone = [padded[:length, i] for i, length in enumerate(lengths.tolist())]
    return torch.stack([rnn(sample)[1].flatten() for sample in alone])


def seeded_gru(padded: Tensor, hidden_size: int, bidirectional: bool) -> nn.GRU:
    torch.manual_seed(0)
    return nn.GRU(padded.shape[2], hidden_size, bidirectional=bidirectional)


def states(
    answer: Answer, padded: Tensor, lengths: Tensor, hidden_size: int, bidirectional: bool
) -> Tensor:
    return answer(seeded_gru(padded, hidden_size, bidirectional), padded, lengths)


def set_up_code(padded: Tensor, hidden_size: int, bidirectional: bool) -> str:
    both = ", bidirectional=True" if bidirectional else ""
    gru = f"nn.GRU({padded.shape[2]}, {hidden_size}{both})"
    return f"torch.manual_seed(0)\nrnn = {gru}\npadded = {source(padded)}"


def states_code(padded: Tensor, lengths: Tensor, hidden_size: int, bidirectional: bool) -> str:
    set_up = set_up_code(padded, hidden_size, bidirectional)
    return f"{set_up}\nlast_hidden(rnn, padded, {source(lengths)})"


def picked(given: Named, samples: list[int]) -> Named:
    return {"padded": given["padded"][:, samples], "lengths": given["lengths"][samples]}


def smaller(case: Call) -> Iterator[Call]:
    padded, lengths, *others = case.args
    for samples in torch.arange(len(lengths)).chunk(2):
        yield call(padded[:, samples], lengths[samples], *others)
    if steps := len(padded) // 2:
        yield call(padded[:steps].clone(), lengths.clamp(max=steps), *others)
    yield call(padded[..., :1].clone(), lengths, *others)


exercise = Exercise(
    "last_hidden",
    reference,
    points=3,
    tolerance=1e-4,
    probe=states,
    paste=states_code,
    shrink=smaller,
    hints=[
        "An RNN accepts a packed batch in place of a tensor, and then stops each sample at its "
        "own end. Which of the two things that it returns do you want?",
        "Pack with `enforce_sorted=False`. The RNN's second result is `[1, B, H]`, or `[2, B, H]` "
        "for two directions, already in your order. Lay its `[B, H]` parts side by side: "
        "`reshape` would mix the samples.",
        "`_, final = rnn(pack_padded_sequence(padded, lengths, enforce_sorted=False))`. Then "
        "`final.unbind()` gives one tensor for each direction, to join with `torch.cat` on "
        "dimension 1.",
    ],
    why="Packed, the RNN never sees padding in either direction, and torch undoes its own "
    "sorting. `torch.cat` works for one direction or two. Packing wants the lengths on the "
    "CPU, even when the batch is on a GPU.",
)
exercise.point(
    "Row `i` is the final state that `rnn` reaches on sample `i` alone, in any order of lengths.",
    groups=["basics", "any order, any filler"],
)
exercise.clause(
    "Any size may be 1, and every length may be below `L`.", groups=["any order, any filler"]
)
exercise.clause(
    "With two directions, a row is the final forward state, then the final backward state.",
    groups=["both directions"],
)
exercise.clause(
    "Gradients flow back to `padded` and to the weights of `rnn`.", groups=["gradients"]
)
exercise.feature(
    "the lengths do not come longest first",
    lambda given: bool((given["lengths"].diff() > 0).any()),
    lambda given: [picked(given, given["lengths"].argsort(descending=True).tolist())],
)
exercise.feature(
    "the batch has one sample",
    lambda given: len(given["lengths"]) == 1,
    lambda given: [picked(given, [0, 0])],
)
exercise.feature(
    "every length is below `L`",
    lambda given: bool(given["lengths"].max() < len(given["padded"])),
    lambda given: [{"padded": given["padded"][: given["lengths"].max()]}],
)
exercise.feature(
    "a sample has padding",
    lambda given: bool(given["lengths"].min() < len(given["padded"])),
    lambda given: [{"lengths": torch.full_like(given["lengths"], len(given["padded"]))}],
)


def batch(
    rng: random.Random,
    lengths: list[int],
    features: int = 1,
    hidden_size: int = 3,
    *,
    bidirectional: bool = False,
    spare: int = 0,
    filler: float = 0.0,
) -> Call:
    """Values are small, so that the GRU does not saturate and hide a wrong step."""
    padded = torch.full((max(lengths) + spare, len(lengths), features), filler)
    for i, length in enumerate(lengths):
        values = [rng.choice((-1, 1)) * rng.randint(1, 8) / 4 for _ in range(length * features)]
        padded[:length, i] = torch.tensor(values).reshape(length, features)
    return call(padded, torch.tensor(lengths), hidden_size, bidirectional)


def small(
    rows: list[list[float]], lengths: list[int], hidden_size: int = 3, bidirectional: bool = False
) -> Call:
    return call(torch.tensor(rows)[:, :, None], torch.tensor(lengths), hidden_size, bidirectional)


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield small([[1.0, 2.0], [-1.0, 0.0], [0.5, 0.0]], [3, 1])
    yield small([[-2.0, 0.5], [1.0, 0.0], [1.5, 0.0]], [3, 1])
    yield batch(rng, [5, 3, 2], 2, 4)


@exercise.cases("any order, any filler", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    yield small([[2.0, 1.0], [0.0, -1.0]], [1, 2])
    yield small([[2.0, 1.0, -1.0], [9.0, -1.0, 0.5], [9.0, 0.5, 9.0]], [1, 3, 2])
    yield small([[1.0], [0.0], [0.0]], [2]).rare()
    yield small([[1.0]], [1], hidden_size=1).rare()
    yield batch(rng, [2, 2, 2], 2, 1).rare()
    yield batch(rng, uneven_lengths(rng, 4, 6), 3, 5, spare=2, filler=-7.0).rare()
    yield batch(rng, [2, 40, 2], 1, 2)


@exercise.cases("both directions", weight=2)
def both_directions(rng: random.Random) -> Iterator[Call]:
    yield small([[1.0, 2.0], [-1.0, 0.0], [0.5, 0.0]], [3, 1], 2, bidirectional=True)
    yield small([[1.0], [-2.0], [5.0]], [2], 1, bidirectional=True)
    yield batch(rng, uneven_lengths(rng, 4, 6), 2, 3, bidirectional=True, spare=1, filler=3.0)


def gradient(
    answer: Answer, padded: Tensor, lengths: Tensor, hidden_size: int, bidirectional: bool
) -> dict[str, Tensor | None]:
    rnn = seeded_gru(padded, hidden_size, bidirectional)
    answer(rnn, padded.requires_grad_().clone(), lengths).sum().backward()
    return {
        "padded.grad": padded.grad,
        "rnn.weight_ih_l0.grad": rnn.get_parameter("weight_ih_l0").grad,
    }


def gradient_code(padded: Tensor, lengths: Tensor, hidden_size: int, bidirectional: bool) -> str:
    return (
        f"{set_up_code(padded, hidden_size, bidirectional)}.requires_grad_()\n"
        f"last_hidden(rnn, padded, {source(lengths)}).sum().backward()\n"
        "padded.grad, rnn.weight_ih_l0.grad"
    )


@exercise.cases("gradients", weight=1, probe=gradient, paste=gradient_code)
def gradients(rng: random.Random) -> Iterator[Call]:
    yield small([[1.0, 2.0], [-1.0, 0.0]], [2, 1], 2)
    yield batch(rng, [3, 2], 2, 2)
    yield batch(rng, [3, 2], 2, 2, bidirectional=True)


@exercise.also_right
def from_unpacked_steps(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    output, _ = rnn(pack_padded_sequence(padded, lengths, enforce_sorted=False))
    steps, _ = pad_packed_sequence(output)
    forward = steps[lengths - 1, torch.arange(len(lengths)), : rnn.hidden_size]
    return torch.cat([forward, steps[0, :, rnn.hidden_size :]], 1)


@exercise.also_right
def sorted_and_restored(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    ordered, order = lengths.sort(descending=True)
    _, final = rnn(pack_padded_sequence(padded[:, order], ordered.tolist()))
    return final.transpose(0, 1).flatten(1)[order.argsort()]


def unpacked(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    packed = pack_padded_sequence(padded, lengths, enforce_sorted=False)
    return pad_packed_sequence(rnn(packed)[0])[0]


def final_states(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return rnn(pack_padded_sequence(padded, lengths, enforce_sorted=False))[1]


@exercise.mistake(
    "last-step-is-padding",
    "Every row is the state after the batch's last step, as `output[-1]` is. By then a short "
    "sample has been reading padding. How can the RNN be told the lengths?",
    "no-work",
)
def last_step(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return rnn(padded)[0][-1]


@exercise.mistake(
    "final-state-after-filler",
    "This is the final state of an RNN that has read the whole padded batch, so a short "
    "sample's state has kept changing during its padding. Pack the batch first.",
    "no-work",
)
def never_packed(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return torch.cat(rnn(padded)[1].unbind(), 1)


@exercise.mistake(
    "backward-state-after-padding",
    "The RNN has read the padding too, so pack the batch first. And of two directions you return "
    "only the backward state, which is what `final[-1]` holds.",
    "no-work",
)
def never_packed_last(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return rnn(padded)[1][-1]


@exercise.mistake(
    "forward-state-after-padding",
    "The RNN has read the padding too, so pack the batch first. And of two directions you return "
    "only the forward state, which is what `final[0]` holds.",
    "no-work",
)
def never_packed_first(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return rnn(padded)[1][0]


@exercise.mistake(
    "backward-state-from-last-step",
    "One direction is right, but the backward half is taken at each sample's last real step, "
    "where that direction has only begun, and after it has read the padding. Pack the batch, and "
    "use the RNN's second result.",
    "slip",
)
def gathered(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return rnn(padded)[0][lengths - 1, torch.arange(len(lengths))]


@exercise.mistake(
    "lengths-must-be-sorted",
    "It raises an error unless the lengths come longest first, and they may come in any "
    "order. If you pack, look at the argument `enforce_sorted`.",
    "misses",
)
def needs_sorting(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return torch.cat(rnn(pack_padded_sequence(padded, lengths))[1].unbind(), 1)


@exercise.mistake(
    "one-direction-only",
    "For a bidirectional RNN you return only the backward state, which is what `final[-1]` holds. "
    "Put the forward state and the backward state side by side.",
    "slip",
)
def last_direction(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return final_states(rnn, padded, lengths)[-1]


@exercise.mistake(
    "backward-state-dropped",
    "For a bidirectional RNN you return only the forward state, which is what `final[0]` holds. "
    "Put the backward state beside it.",
    "slip",
)
def first_direction(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return final_states(rnn, padded, lengths)[0]


@exercise.mistake(
    "direction-axis-kept",
    "The states are right, but they still have the RNN's first dimension, which counts "
    "directions. The result needs one row for each sample.",
    "slip",
    form=True,
)
def as_returned(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return final_states(rnn, padded, lengths)


@exercise.mistake(
    "cut-off-from-gradients",
    "A backward pass through the result raises an error, so an encoder would never learn. "
    "Look for `detach`, `no_grad`, or a conversion to a list or to NumPy.",
    "slip",
)
def detached(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return reference(rnn, padded, lengths).detach()


@exercise.mistake(
    "unpacked-last-step",
    "A short sample's row is all zeros, which is what unpacking leaves after its end. Only "
    "the longest sample reaches the batch's last step. Use the RNN's second result.",
    "misses",
)
def unpacked_last(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return unpacked(rnn, padded, lengths)[-1]


@exercise.mistake(
    "backward-state-after-one-step",
    "One direction is right, but the backward half is taken at each sample's last real step, "
    "where that direction has only begun. Use the RNN's second result.",
    "slip",
)
def unpacked_gathered(rnn: nn.GRU, padded: Tensor, lengths: Tensor) -> Tensor:
    return unpacked(rnn, padded, lengths)[lengths - 1, torch.arange(len(lengths))]


@exercise.edit(
    "order-not-restored",
    "The rows come back longest first, so they no longer match their samples. Undo the sort, or "
    "let torch do both with `enforce_sorted=False`.",
    "misses",
)
def left_sorted(fields: Named, given: Named) -> Named:
    return {"result": fields["result"][given["lengths"].argsort(descending=True, stable=True)]}


@exercise.edit(
    "directions-reshaped",
    "With two directions, a row holds states of different samples. Reshaping `[2, B, H]` keeps "
    "the numbers in order. Join the two `[B, H]` parts on dimension 1.",
    "slip",
)
def reshaped(fields: Named, given: Named) -> Named:
    rows = fields["result"]
    return {"result": torch.stack(rows.split(given["hidden_size"], 1)).reshape(rows.shape)}


@exercise.edit(
    "directions-swapped",
    "With two directions, the backward state comes first. The contract puts the forward one first.",
    "slip",
)
def backward_first(fields: Named, given: Named) -> Named:
    return {"result": fields["result"].roll(given["hidden_size"], 1)}
