import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from collatelab.exercise import (
    Call,
    Exercise,
    Named,
    Property,
    attempt,
    call,
    smaller_batches,
    source,
)
from collatelab_key.draw import numbered
from collatelab_key.lesson_09_images_and_text._beta import misfit

Batch = list[tuple[Tensor, int]]
Mixed = tuple[Tensor, Tensor]

TOLERANCE = 2e-3  # the contract's, and as much again for working the weight out
CALLS = 8
DRAWS = 500
ALPHAS = (0.2, 4.0)


def unmixed(batch: Batch, num_classes: int) -> Mixed:
    targets = [[float(label == k) for k in range(num_classes)] for _, label in batch]
    return torch.stack([image for image, _ in batch]), torch.tensor(targets)


def blend(rows: Tensor, weight: float, step: int = 1) -> Tensor:
    return torch.lerp(rows.roll(step, 0), rows, weight)


def reference(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    weight = random.betavariate(alpha, alpha)
    images, targets = unmixed(batch, num_classes)
    return blend(images, weight), blend(targets, weight)


def several(answer: Any, batch: Batch, num_classes: int, alpha: float) -> list[Any]:
    # Only the last call gets the samples themselves, so that changing them spoils no other call.
    copies = [[(image.clone(), label) for image, label in batch] for _ in range(CALLS - 1)]
    return [answer(each, num_classes, alpha) for each in [*copies, batch]]


def paste_one(batch: Batch, num_classes: int, alpha: float) -> str:
    return (
        f"batch = {source(batch)}\n"
        f"[mixup_collate(batch, {num_classes}, {alpha}) for _ in range({CALLS})]"
    )


def is_close(got: np.ndarray, want: np.ndarray) -> bool:
    return bool((abs(got - want) <= TOLERANCE * (1 + abs(want))).all())


def fit(results: list[Any], part: int, rows: Tensor) -> list[float] | str:
    """The weight of each call's blend of `rows`, or why the part is no blend.

    There are no weights if every one would give the same result.
    """
    name = ("images", "targets")[part]
    partners = rows.roll(1, 0).double().numpy().ravel()
    gap = rows.double().numpy().ravel() - partners
    size, found = gap @ gap, []
    for result in results:
        if not isinstance(result, list | tuple) or len(result) != 2:
            return "The result should be a pair, (images, targets)."
        got = result[part]
        if not isinstance(got, Tensor) or got.dtype != torch.float32 or got.shape != rows.shape:
            return f"{name} should be a float32 tensor of shape {list(rows.shape)}."
        values = got.numpy().ravel()
        if not np.isfinite(values).all():
            return f"Some values of {name} are not finite."
        weight = float((values - partners) @ gap / size) if size else 0.0
        if not is_close(values, partners + min(max(weight, 0.0), 1.0) * gap):
            if is_close(values, partners + weight * gap):
                return f"One call blended the {name} with w = {weight:.3f}, outside 0 to 1."
            return f"No one weight w makes each row i of {name} w * own + (1 - w) * that of i - 1."
        found.append(weight)
    return found if size else []


def weights(results: list[Any], part: int, batch: Batch, num_classes: int) -> list[float]:
    """Each call's weight. Empty if it cannot be told, or the part is no blend at all."""
    found = fit(results, part, unmixed(batch, num_classes)[part])
    return [] if isinstance(found, str) else found


def blends(part: int) -> Property:
    def holds(results: list[Any], batch: Batch, num_classes: int, alpha: float) -> str | None:
        found = fit(results, part, unmixed(batch, num_classes)[part])
        return found if isinstance(found, str) else None

    return holds


def is_mixed(part: int) -> Property:
    def holds(results: list[Any], batch: Batch, num_classes: int, alpha: float) -> str | None:
        found = weights(results, part, batch, num_classes)
        if found and all(min(weight, 1 - weight) < TOLERANCE for weight in found):
            return f"In {CALLS} calls, the {('images', 'targets')[part]} were never blended."
        return None

    return holds


def agree(results: list[Any], batch: Batch, num_classes: int, alpha: float) -> str | None:
    pairs = zip(*(weights(results, part, batch, num_classes) for part in (0, 1)))
    for image, target in pairs:
        if abs(image - target) > 2 * TOLERANCE:
            return f"One call had w = {image:.3f} for images, but {target:.3f} for targets."
    return None


PROPERTIES: dict[str, Property] = {
    "images blend with the one before": blends(0),
    "targets blend with the one before": blends(1),
    "images are mixed": is_mixed(0),
    "targets are mixed": is_mixed(1),
    "one weight for both": agree,
}


def is_like(got: Any, rows: Tensor) -> bool:
    """It holds floats in the shape of `rows`, whatever its type and its dimensions of size 1."""
    found = attempt(torch.as_tensor, got)
    is_floats = isinstance(found, Tensor) and found.is_floating_point()
    return is_floats and found.squeeze().shape == rows.squeeze().shape


def is_swapped(result: Any, wanted: Mixed) -> bool:
    is_pair = isinstance(result, list | tuple) and len(result) == 2
    return is_pair and all(map(is_like, result[::-1], wanted)) and not is_like(result[0], wanted[0])


def in_order(results: list[Any], batch: Batch, num_classes: int, alpha: float) -> str | None:
    if any(is_swapped(result, unmixed(batch, num_classes)) for result in results):
        return "The result has the shapes of (targets, images). It should be (images, targets)."
    return None


def in_form(result: Any, wanted: Mixed) -> Any:
    if not isinstance(result, list | tuple) or len(result) != 2:
        return result
    return [
        torch.as_tensor(got).float().reshape(rows.shape) if is_like(got, rows) else got
        for got, rows in zip(result[::-1] if is_swapped(result, wanted) else result, wanted)
    ]


def past_form(holds: Property) -> Property:
    def lenient(results: list[Any], batch: Batch, num_classes: int, alpha: float) -> str | None:
        wanted = unmixed(batch, num_classes)
        return holds([in_form(result, wanted) for result in results], batch, num_classes, alpha)

    return lenient


def labels_of(given: Named) -> list[int]:
    return [label for _, label in given["batch"]]


exercise = Exercise(
    "mixup_collate",
    reference,
    points=3,
    probe=several,
    paste=paste_one,
    manners=("inputs", "buffer"),
    properties=PROPERTIES,
    hints=[
        "First make the two unmixed tensors: the stacked images, and the one-hot labels. "
        "Then do the same thing to both.",
        "`x.roll(1, 0)` moves every row down by one, and the last to the top. Draw just once: "
        "`torch.distributions.Beta(alpha, alpha).sample()`.",
        "Each result is `w * x + (1 - w) * x.roll(1, 0)`. For the targets, `x` is "
        "`F.one_hot(labels, num_classes)`, which the multiplication turns into floats.",
    ],
    why="One draw serves both tensors, so a target always describes its image. Rolling is a cheap "
    "way to pair every sample with another, and a shuffled loader makes the pairs random.",
)
exercise.point(
    "Images and targets are both blended with the sample before.",
    "images blend with the one before",
    "targets blend with the one before",
    groups=["the blend in any form"],
)
exercise.point(
    "Each call draws one new weight, which mixes both.",
    "images are mixed",
    "targets are mixed",
    "one weight for both",
    "a new weight at each call",
    groups=["the blend in any form", "the weights"],
)
exercise.clause("The weight comes from Beta(`alpha`, `alpha`).", groups=["the weights"])
exercise.clause(
    "A label may repeat, a class may be absent, and in a batch of one the sample is its own "
    "partner.",
    groups=["edges"],
)
exercise.clause("The result is `(images, targets)`, as float32 tensors of the given shapes.")
exercise.feature(
    "there is more than one sample",
    lambda given: len(given["batch"]) > 1,
    lambda given: [{"batch": given["batch"][:1]}],
)
exercise.feature(
    "a sample has its partner's label",
    lambda given: any(labels_of(given)[i - 1] == label for i, label in enumerate(labels_of(given))),
    lambda given: [
        {
            "batch": [(given["batch"][0][0] + label, label) for label in range(3)],
            "num_classes": 3,
        }
    ],
)
exercise.feature(
    "the last class is not in the batch",
    lambda given: max(labels_of(given)) + 1 < given["num_classes"],
    lambda given: [{"num_classes": max(labels_of(given)) + 1}],
)


def samples(rng: random.Random, labels: list[int], *shape: int) -> Batch:
    images = numbered(rng, len(labels), *shape) / 4 - 10
    return [(image.clone(), label) for image, label in zip(images, labels)]


@exercise.cases("basics", weight=5, shrink=smaller_batches)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(samples(rng, [2, 0, 1], 1, 1, 2), 3, 4.0)
    yield call(samples(rng, [1, 2, 0], 1, 1, 2), 3, 4.0)
    yield call(samples(rng, [4, 0, 2, 1], 3, 2, 5), 5, 2.0)


# The basics again, to tell a slip of form from a wrong blend.
exercise.cases(
    "the blend in any form",
    weight=0,
    properties={name: past_form(holds) for name, holds in PROPERTIES.items()}
    | {"images come first": in_order},
    shrink=smaller_batches,
)(basics)


@exercise.cases("edges", weight=2, shrink=smaller_batches)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call(samples(rng, [1], 1, 1, 2), 2, 4.0)
    yield call(samples(rng, [1, 0], 1, 1, 2), 4, 4.0)
    yield call(samples(rng, [1, 1, 0], 1, 1, 2), 2, 4.0)
    yield call(samples(rng, [0, 0], 2, 1, 1), 1, 4.0)
    # With one pixel to an image, and only then, `roll` needs no `dim`.
    yield call(samples(rng, [2, 0, 1], 1, 1, 1), 3, 4.0)


def drawn(answer: Any, alpha: float) -> Tensor:
    """For each call, the three images: `w`, `1 - w` and 0."""
    images = torch.tensor([1.0, 0.0, 0.0]).view(3, 1, 1, 1).repeat(DRAWS, 1, 1, 1).unbind()
    batches = (list(zip(images[i : i + 3], (0, 1, 2))) for i in range(0, len(images), 3))
    return torch.tensor([answer(batch, 3, alpha)[0].flatten().tolist() for batch in batches])


def paste_drawn(alpha: float) -> str:
    return (
        "batch = [(torch.full((1, 1, 1), x), i) for i, x in enumerate([1.0, 0.0, 0.0])]\n"
        f"weights = [mixup_collate(batch, 3, {alpha})[0][0].item() for _ in range({DRAWS})]\n"
        "plt.hist(weights, range=(0, 1))"
    )


def weights_drawn(images: Tensor) -> np.ndarray | None:
    """None if they cannot be read, because the blend is wrong. The basics tell of that."""
    if images.shape[1] != 3:
        return None
    first, second, third = images.numpy().T
    is_other_blend = np.maximum(abs(first + second - 1), abs(third)) > 2 * TOLERANCE
    return None if is_other_blend.mean() > 0.2 else first


def varies(images: Tensor, alpha: float) -> str | None:
    found = weights_drawn(images)
    if found is None or (distinct := len(np.unique(found))) >= 50:
        return None
    return f"{DRAWS} calls gave too few different weights: {distinct}."


def spreads(images: Tensor, alpha: float) -> str | None:
    found = weights_drawn(images)
    return None if found is None else misfit(found, alpha)


@exercise.cases(
    "the weights",
    weight=2,
    probe=drawn,
    paste=paste_drawn,
    properties={"a new weight at each call": varies, "spread as alpha says": spreads},
)
def spread(rng: random.Random) -> Iterator[Call]:
    for alpha in ALPHAS:
        yield call(alpha)


@exercise.also_right
def with_numpy(batch: Batch, num_classes: int, alpha: float) -> Any:
    weight = float(np.random.beta(alpha, alpha))
    images, targets = [], torch.zeros(len(batch), num_classes)
    for i, (image, label) in enumerate(batch):
        images.append(weight * image + (1 - weight) * batch[i - 1][0])
        targets[i, label] += weight
        targets[i, batch[i - 1][1]] += 1 - weight
    return [torch.stack(images), targets]


@exercise.also_right
def with_lerp(batch: Batch, num_classes: int, alpha: float) -> Any:
    images, labels = zip(*batch)
    share = random.betavariate(alpha, alpha)
    parts = torch.stack(images), F.one_hot(torch.tensor(labels), num_classes).float()
    return tuple(torch.lerp(part, part.roll(1, 0), share) for part in parts)


@exercise.mistake(
    "labels-not-mixed",
    "Each target still names one class, even when its image is blended. Blend the one-hot rows "
    "too.",
    "misses",
)
def hard_targets(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return reference(batch, num_classes, alpha)[0], unmixed(batch, num_classes)[1]


@exercise.mistake(
    "images-not-mixed",
    "Each image comes back unblended, even when its target is blended. Do the same to both.",
    "misses",
)
def pure_images(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return unmixed(batch, num_classes)[0], reference(batch, num_classes, alpha)[1]


@exercise.mistake(
    "nothing-mixed",
    "Neither the images nor the targets are blended: each row is one sample's. Is the partner "
    "another sample, and the weight between 0 and 1?",
    "no-work",
)
def only_stacked(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return unmixed(batch, num_classes)


@exercise.mistake(
    "weights-disagree",
    "The images and the targets are blended with different weights, so a target does not match its "
    "image. Do you draw twice, or swap `w` and `1 - w` in one of them?",
    "misses",
)
def two_draws(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return reference(batch, num_classes, alpha)[0], reference(batch, num_classes, alpha)[1]


@exercise.mistake(
    "not-one-blend-with-the-sample-before",
    "In a batch of three or more, row `i` is not a blend of sample `i` with sample `i - 1`. How "
    "do you choose the partners? A shuffle, a flip and a roll the other way all give others.",
    "misses",
)
def next_sample(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    weight = random.betavariate(alpha, alpha)
    images, targets = unmixed(batch, num_classes)
    return blend(images, weight, -1), blend(targets, weight, -1)


@exercise.mistake(
    "partners-in-another-order",
    "In a batch of three or more, image `i` is not blended with image `i - 1`. Do you flip the "
    "batch? This contract rolls it by one.",
    "misses",
)
def mirrored(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    weight = random.betavariate(alpha, alpha)
    images, targets = (rows.flip(0).lerp(rows, weight) for rows in unmixed(batch, num_classes))
    return images, targets


@exercise.mistake(
    "no-one-blend-for-the-batch",
    "Even in a batch of two, no one weight between 0 and 1 gives both rows. Do you draw once for "
    "the whole batch, and from Beta(alpha, alpha)?",
    "misses",
)
def weight_for_each_row(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    draws = [reference(batch, num_classes, alpha) for _ in batch]
    images, targets = (
        torch.stack([draw[part][i] for i, draw in enumerate(draws)]) for part in (0, 1)
    )
    return images, targets


def rolled_flat(batch: Batch, num_classes: int, alpha: float, part: int) -> Mixed:
    weight = random.betavariate(alpha, alpha)
    images, targets = (
        blend(rows.flatten(), weight).view_as(rows) if number == part else blend(rows, weight)
        for number, rows in enumerate(unmixed(batch, num_classes))
    )
    return images, targets


@exercise.mistake(
    "images-rolled-without-dim",
    "An image of more than one pixel is wrong even for a batch of one sample, which is its own "
    "partner. Do you give `roll` a `dim`? Without one it flattens the tensor, and moves it by one "
    "value and not by one row.",
    "misses",
)
def flat_images(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return rolled_flat(batch, num_classes, alpha, 0)


@exercise.mistake(
    "targets-leak-across-classes",
    "With more than one class the targets are wrong, even for a batch of one sample, which is its "
    "own partner. Do you give `roll` a `dim` of 0? Without one it flattens the tensor, and moves "
    "each label to the next class.",
    "misses",
)
def flat_targets(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return rolled_flat(batch, num_classes, alpha, 1)


# Without these three, such answers would be taken for several of the others at once.
@exercise.mistake(
    "images-wrong-in-every-batch",
    "The images are wrong even for a batch of one sample, which should come back as it is. Are "
    "they a float32 tensor `[B, C, H, W]`, and are the two shares `w` and `1 - w`?",
    "misses",
)
def images_added(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    images = unmixed(batch, num_classes)[0]
    return images + images.roll(1, 0), reference(batch, num_classes, alpha)[1]


@exercise.mistake(
    "targets-wrong-in-every-batch",
    "The targets are wrong even with one class, where each is `[1.0]`. Are they a float32 tensor "
    "`[B, num_classes]`, whose two shares add up to 1?",
    "misses",
)
def bare_labels(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return reference(batch, num_classes, alpha)[0], torch.tensor([label for _, label in batch])


@exercise.mistake(
    "both-wrong-in-every-batch",
    "Images and targets are wrong even for a batch of one sample, which should come back as it is. "
    "Is the result a pair of float32 tensors, and are the two shares `w` and `1 - w`?",
    "misses",
)
def one_share_twice(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    weight = random.betavariate(alpha, alpha)
    images, targets = (weight * (rows + rows.roll(1, 0)) for rows in unmixed(batch, num_classes))
    return images, targets


@exercise.mistake(
    "images-in-another-form",
    "The images are not a float32 tensor `[B, C, H, W]`. Look at their type, dtype and shape.",
    "slip",
    form=True,
)
def double_images(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    images, targets = reference(batch, num_classes, alpha)
    return images.double(), targets


@exercise.mistake(
    "targets-in-another-form",
    "The targets are not a float32 tensor `[B, num_classes]`. Look at their type, dtype and shape.",
    "slip",
    form=True,
)
def double_targets(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    images, targets = reference(batch, num_classes, alpha)
    return images, targets.double()


@exercise.mistake(
    "results-swapped",
    "The targets come first. The contract asks for `(images, targets)`.",
    "slip",
    form=True,
)
def targets_first(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return reference(batch, num_classes, alpha)[::-1]


@exercise.mistake(
    "shared-label-not-added",
    "A target is wrong when a sample and its partner have one label. That class should get both "
    "shares, which add up to 1. Do you write the second share with `=`, or with `+=`?",
    "slip",
)
def overwritten(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    weight = random.betavariate(alpha, alpha)
    images, targets = unmixed(batch, num_classes)
    return blend(images, weight), torch.maximum(weight * targets, (1 - weight) * targets.roll(1, 0))


@exercise.mistake(
    "classes-counted-from-the-batch",
    "The targets are wrong when the last class is missing from the batch. Does their width come "
    "from the labels, or from `num_classes`?",
    "slip",
)
def narrow(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return reference(batch, max(label for _, label in batch) + 1, alpha)


@exercise.mistake(
    "weight-not-drawn-afresh",
    "Call after call uses the same weight, or one of very few. Is it a constant, or do you set a "
    "seed inside the function?",
    "misses",
)
def fixed(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    images, targets = unmixed(batch, num_classes)
    return blend(images, 0.7), blend(targets, 0.7)


@exercise.mistake(
    "weights-not-from-beta",
    "The weights vary, but they are not spread as Beta(alpha, alpha) is. Do you use the draw "
    "unchanged, and is `alpha` both of the distribution's parameters?",
    "slip",
)
def larger_share(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    weight = random.betavariate(alpha, alpha)
    images, targets = unmixed(batch, num_classes)
    return blend(images, max(weight, 1 - weight)), blend(targets, max(weight, 1 - weight))


@exercise.mistake(
    "weights-wrong-at-large-alpha",
    f"With alpha={ALPHAS[1]}, the weights are not spread as Beta(alpha, alpha) is. "
    "Does the argument reach your draw as it is?",
    "slip",
)
def too_even(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return reference(batch, num_classes, alpha if alpha < 1 else 4 * alpha)


@exercise.mistake(
    "weights-wrong-at-small-alpha",
    f"With alpha={ALPHAS[0]}, the weights are not spread as Beta(alpha, alpha) is. "
    "Does the argument reach your draw as it is, and do you keep weights near 0 and 1?",
    "slip",
)
def at_least_one(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    return reference(batch, num_classes, max(alpha, 1))


@exercise.mistake(
    "samples-mixed-in-place",
    "The call mutates the samples, so the dataset would blur a little more in every epoch. Blend "
    "into new tensors.",
    "slip",
    manner="inputs",
)
def in_place(batch: Batch, num_classes: int, alpha: float) -> Mixed:
    images, targets = reference(batch, num_classes, alpha)
    for (image, _), mixed in zip(batch, images):
        image.copy_(mixed)
    return images, targets
