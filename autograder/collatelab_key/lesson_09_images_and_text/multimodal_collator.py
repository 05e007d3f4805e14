import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from collatelab.exercise import (
    Call,
    Exercise,
    Mistake,
    Named,
    attempt,
    call,
    common,
    fewer_rows,
    source,
)
from collatelab_key.draw import LARGE_IDS, numbered
from collatelab_key.lesson_09_images_and_text import pad_images

Record = dict[str, Any]
Words = dict[str, int]
METHODS = ("collate_images", "collate_text", "collate_metadata")


class Reference:
    def __init__(
        self, vocabulary: Words, size_divisor: int = 1, pad_id: int = 0, unknown_id: int = 1
    ) -> None:
        self.vocabulary, self.size_divisor = vocabulary, size_divisor
        self.pad_id, self.unknown_id = pad_id, unknown_id

    def ids(self, caption: str) -> list[int]:
        return [self.vocabulary.get(word, self.unknown_id) for word in caption.lower().split()]

    def collate_images(self, images: list[Tensor]) -> Record:
        return dict(zip(("images", "image_mask"), pad_images.reference(images, self.size_divisor)))

    def collate_text(self, captions: list[str]) -> Record:
        rows = [self.ids(caption) for caption in captions]
        longest = max(map(len, rows))
        text = [row + [self.pad_id] * (longest - len(row)) for row in rows]
        mask = [[place < len(row) for place in range(longest)] for row in rows]
        return {"text": torch.tensor(text, dtype=torch.int64), "text_mask": torch.tensor(mask) > 0}

    def collate_metadata(self, samples: list[Record]) -> Record:
        copies = [dict(sample) for sample in samples]
        for copy in copies:
            del copy["image"], copy["caption"]
        return {"metadata": copies}

    def __call__(self, samples: list[Record]) -> Record:
        return {
            **self.collate_images([sample["image"] for sample in samples]),
            **self.collate_text([sample["caption"] for sample in samples]),
            **self.collate_metadata(samples),
        }


def with_named_settings(probe: Callable[..., Any]) -> Callable[..., Any]:
    """A probe passes on only the settings that it is given, but the judge needs all their names."""
    own = [*inspect.signature(probe).parameters.values()][:2]
    settings = inspect.signature(Reference).parameters.values()
    vars(probe)["__signature__"] = inspect.Signature([*own, *settings])
    return probe


@with_named_settings
def whole(answer: Any, samples: list[Record], *settings: Any, **named: Any) -> Any:
    batch = answer(*settings, **named)(samples)
    return {f'batch["{k}"]': v for k, v in batch.items()} if isinstance(batch, Mapping) else batch


def made(samples: list[Record], *settings: Any, **named: Any) -> str:
    arguments = [*map(source, settings), *(f"{k}={source(v)}" for k, v in named.items())]
    return f"samples = {source(samples)}\ncollator = MultimodalCollator({', '.join(arguments)})\n"


def then(code: str) -> Any:
    return lambda *args, **kwargs: made(*args, **kwargs) + code


def recaptioned(given: Named, change: Callable[[str], str]) -> list[Named]:
    return [{"samples": [s | {"caption": change(s["caption"])} for s in given["samples"]]}]


def unknown_words(given: Named) -> list[str]:
    words = " ".join(sample["caption"] for sample in given["samples"]).lower().split()
    return [word for word in words if word not in given["vocabulary"]]


exercise = Exercise(
    "MultimodalCollator",
    Reference,
    points=3,
    probe=whole,
    shrink=fewer_rows(0),
    paste=then("batch = collator(samples)\nbatch"),
    hints=[
        "`__init__` only stores its four arguments. Write and try one method at a time, and leave "
        "`__call__` until last.",
        "For the text, make an int64 tensor of each caption's ids, with "
        "`self.vocabulary.get(word, self.unknown_id)`. For the metadata, build new dicts: `pop` "
        "would take the image out of the dataset's own sample.",
        "`pad_sequence(rows, batch_first=True, padding_value=self.pad_id)` gives the text, and the "
        "same call on rows of True, without the pad value, gives the mask. `|` merges dicts.",
    ],
    why="Each method knows one kind of data, so it can be tested alone or replaced in a subclass. "
    "Both masks come from sizes, and the metadata is copied, so the samples stay whole.",
)
exercise.point(
    "The text is each caption's ids, padded to the longest, with a mask that is `True` on real "
    "words.",
    'batch["text"]',
    'batch["text_mask"]',
)
exercise.point(
    "The images and their mask are those of `pad_images`.", 'batch["images"]', 'batch["image_mask"]'
)
exercise.clause(
    "The metadata is a list of the samples, each without its image and caption.",
    'batch["metadata"]',
)
exercise.clause(
    "The words are `caption.lower().split()`, if any, and all four settings are used.",
    groups=["settings", "edges"],
)
exercise.clause(
    "Each method works alone, and a subclass can replace any one.",
    groups=["each method alone", "subclasses"],
)
exercise.clause(
    "Nothing is kept between calls, or shared between collators.", groups=["used again"]
)
exercise.feature(
    "a caption has no words",
    lambda given: not all(sample["caption"].split() for sample in given["samples"]),
    lambda given: recaptioned(given, lambda caption: caption if caption.split() else "a"),
)
exercise.feature(
    "a caption has a capital letter",
    lambda given: any(s["caption"] != s["caption"].lower() for s in given["samples"]),
    lambda given: recaptioned(given, str.lower),
)
exercise.feature(
    "a word is not in the vocabulary",
    lambda given: bool(unknown_words(given)),
    lambda given: [{"vocabulary": given["vocabulary"] | dict.fromkeys(unknown_words(given), 6)}],
)

WORDS = {"a": 2, "cat": 3, "red": 5}


def sample(
    rng: random.Random, caption: str, height: int = 1, width: int = 1, **more: Any
) -> Record:
    return {"image": numbered(rng, 1, height, width), "caption": caption, **more}


def pair(rng: random.Random) -> list[Record]:
    return [sample(rng, "cat", 1, 2, id=4), sample(rng, "a red cat", id=9)]


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call(pair(rng), WORDS)
    words = dict(zip(WORDS, rng.sample(range(2, 90), 3)))
    batch = [sample(rng, "red cat", 2, 1), sample(rng, "a cat a cat", 1, 4), sample(rng, "a", 3, 2)]
    yield call([each | {"name": name} for each, name in zip(batch, "cab")], words)


@exercise.cases("settings", weight=2)
def settings(rng: random.Random) -> Iterator[Call]:
    yield call(pair(rng), WORDS, size_divisor=2)
    yield call(pair(rng), WORDS, pad_id=7)
    yield call([sample(rng, "a dog")], WORDS, unknown_id=8)
    yield call([sample(rng, "dog"), sample(rng, "a cat")], WORDS, 3, -4, 0)
    yield call([sample(rng, "dog"), sample(rng, "")], WORDS, 1, *LARGE_IDS[:2])


@exercise.cases("edges", weight=3)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([sample(rng, "A Cat")], WORDS)
    yield call([sample(rng, "a dog cat.")], WORDS)
    yield call([sample(rng, " a  red\tcat\n")], WORDS)
    yield call([sample(rng, "a cat"), sample(rng, "red")], WORDS | {"cat": 0})
    yield call([sample(rng, ""), sample(rng, "a cat")], WORDS)
    yield call([sample(rng, ""), sample(rng, " ")], WORDS)
    yield call([sample(rng, "a cat"), sample(rng, "")], {"a": LARGE_IDS[0], "cat": LARGE_IDS[2]})
    yield call([sample(rng, "a"), sample(rng, "a", text=None, size=torch.tensor([2, 3]))], WORDS)
    yield call([{"caption": "a", "image": torch.tensor([[[0, 9]]] * 3, dtype=torch.uint8)}], WORDS)
    yield call([sample(rng, "a cat " * 45)], WORDS)


@with_named_settings
def each_method(answer: Any, samples: list[Record], *settings: Any, **named: Any) -> Record:
    collator = answer(*settings, **named)
    lists = [s["image"] for s in samples], [s["caption"] for s in samples], samples

    def run(name: str, items: list[Any]) -> Any:
        return getattr(collator, name)(items)

    return {f"collator.{m}(...)": attempt(run, m, items) for m, items in zip(METHODS, lists)}


@exercise.cases(
    "each method alone",
    weight=1,
    probe=each_method,
    paste=then(
        'print(collator.collate_images([s["image"] for s in samples]))\n'
        'print(collator.collate_text([s["caption"] for s in samples]))\n'
        "print(collator.collate_metadata(samples))"
    ),
)
def methods(rng: random.Random) -> Iterator[Call]:
    yield call(pair(rng), WORDS, 2, 7)


def replaced(answer: Any, samples: list[Record], method: str) -> Record:
    subclass = type("Mine", (answer,), {method: lambda self, items: {"count": len(items)}})
    return {"sorted(Mine({})(samples))": sorted(subclass({})(samples))}


def paste_replaced(samples: list[Record], method: str) -> str:
    return (
        f"class Mine(MultimodalCollator):\n    def {method}(self, items):\n"
        f'        return {{"count": len(items)}}\n\nsamples = {source(samples)}\n'
        "sorted(Mine({})(samples))"
    )


@exercise.cases("subclasses", weight=1, probe=replaced, paste=paste_replaced)
def subclasses(rng: random.Random) -> Iterator[Call]:
    for method in METHODS:
        yield call([sample(rng, "a")], method)


@with_named_settings
def reused(answer: Any, samples: list[Record], *settings: Any, **named: Any) -> Record:
    collator = answer(*settings, **named)
    answer({"red": 9}, 4, 6, 8)
    collator([{"image": torch.ones(1, 1, 1), "caption": "a", "name": "b"}])
    # Copies, so that an answer which changes its samples is told just that.
    first = collator(deepcopy(samples))
    collator(deepcopy(samples[::-1]))
    return {"first": first, "last": collator(samples[:1])}


@exercise.cases(
    "used again",
    weight=1,
    probe=reused,
    paste=then(
        'other = MultimodalCollator({"red": 9}, 4, 6, 8)\n'
        'collator([{"image": torch.ones(1, 1, 1), "caption": "a", "name": "b"}])\n'
        "first = collator(samples)\n"
        "collator(samples[::-1])\nlast = collator(samples[:1])\nfirst, last"
    ),
)
def used_again(rng: random.Random) -> Iterator[Call]:
    yield call([sample(rng, "dog", id=4), sample(rng, "a red cat", 1, 2, id=9)], WORDS)


@exercise.also_right
@dataclass
class AsDataclass:
    vocabulary: Words
    size_divisor: int = 1
    pad_id: int = 0
    unknown_id: int = 1

    def collate_images(self, pictures: list[Tensor]) -> Record:
        images, mask = pad_images.with_pad(pictures, self.size_divisor)
        return {"image_mask": mask, "images": images}

    def collate_text(self, texts: list[str]) -> Record:
        split = [text.lower().split() for text in texts]
        rows: list[Tensor] = [
            torch.LongTensor([self.vocabulary.get(w, self.unknown_id) for w in s]) for s in split
        ]
        text = pad_sequence(rows, padding_value=self.pad_id).T
        lengths = torch.tensor([len(words) for words in split])
        return {"text": text, "text_mask": lengths[:, None] > torch.arange(text.shape[1])}

    def collate_metadata(self, batch: list[Record]) -> Record:
        return {
            "metadata": tuple({k: s[k] for k in s.keys() - {"image", "caption"}} for s in batch)
        }

    def __call__(self, batch: list[Record]) -> Record:
        images, texts = zip(*((sample["image"], sample["caption"]) for sample in batch))
        merged = self.collate_metadata(batch)
        merged.update(self.collate_text(list(texts)), **self.collate_images(list(images)))
        return merged


@exercise.also_right
class FilledInPlace(AsDataclass):
    def collate_text(self, texts: list[str]) -> Record:
        width = max(len(text.split()) for text in texts)
        ids = torch.full((len(texts), width), self.pad_id)
        mask = torch.zeros_like(ids, dtype=torch.bool)
        for row, text in enumerate(texts):
            for column, word in enumerate(text.split()):
                ids[row, column] = self.vocabulary.get(word.lower(), self.unknown_id)
                mask[row, column] = True
        return {"text": ids, "text_mask": mask}


def in_every_batch(mistake: Mistake) -> Mistake:
    """Make an edit of the text, which may look at the batch too, in whatever a probe gives."""
    edit = mistake.edit
    assert edit and edit.fields
    change = edit.fields

    def changed(fields: Named, given: Named) -> Named:
        if 'batch["text"]' in fields:
            batch = {key.split('"')[1]: value for key, value in fields.items()}
            return {f'batch["{key}"]': new for key, new in change(batch, given | batch).items()}
        return {key: part | of_part(part, given) for key, part in fields.items()}

    def of_part(part: Named, given: Named) -> Named:
        try:
            return change(part, given | part)
        except KeyError:  # it is the result of another method
            return {}

    class Wrong(Reference):
        def collate_text(self, captions: list[str]) -> Record:
            right = super().collate_text(captions)
            return right | change(right, vars(self) | right)

    return replace(mistake, answer=Wrong, edit=replace(edit, fields=changed))


def word_counts(batch: Named) -> list[int]:
    return batch["text_mask"].sum(1).tolist()


exercise.shares(
    "slip",
    common.argument_ignored("pad_id", name="pad-id-hard-coded"),
    common.argument_ignored("size_divisor", 1, name="divisor-not-passed-on"),
    common.argument_ignored("unknown_id", 1),
    in_every_batch(common.mask_from_values("text_mask", "text", "pad_id")),
    in_every_batch(common.padded_on_the_left(word_counts, "text", "text_mask")),
    in_every_batch(common.mask_inverted("text_mask")),
    in_every_batch(common.transposed("text", "text_mask")),
    in_every_batch(common.as_float32("text")),
    in_every_batch(common.through_float32("text")),
)
exercise.shares("misses", in_every_batch(common.mask_all_true("text_mask")))


@exercise.mistake(
    "capitals-become-unknown",
    "A word with a capital letter is not found in the vocabulary. Convert the caption to lower "
    "case first.",
    "slip",
)
class KeepsCase(Reference):
    def ids(self, caption: str) -> list[int]:
        return [self.vocabulary.get(word, self.unknown_id) for word in caption.split()]


@exercise.mistake(
    "split-on-single-spaces",
    'The caption is cut at each single space, as by `split(" ")`, so an empty caption or a double '
    "space makes an empty word. Try `split()` with no argument.",
    "slip",
)
class SingleSpaces(Reference):
    def ids(self, caption: str) -> list[int]:
        return [self.vocabulary.get(word, self.unknown_id) for word in caption.lower().split(" ")]


@exercise.mistake(
    "unknown-words-dropped",
    "Words that are not in the vocabulary are dropped. Which id should they get?",
    "slip",
)
class DropsUnknown(Reference):
    def ids(self, caption: str) -> list[int]:
        return [self.vocabulary[w] for w in caption.lower().split() if w in self.vocabulary]


@exercise.mistake(
    "unknown-words-raise",
    "A word that is not in the vocabulary raises `KeyError`. `dict.get` takes a value to give "
    "instead.",
    "slip",
)
class KnownOnly(Reference):
    def ids(self, caption: str) -> list[int]:
        return [self.vocabulary[word] for word in caption.lower().split()]


@exercise.mistake(
    "letters-for-words",
    "There is an id for each character of a caption, as a loop over a string gives. Split it into "
    "words first.",
    "misses",
)
class Letters(Reference):
    def ids(self, caption: str) -> list[int]:
        return [self.vocabulary.get(letter, self.unknown_id) for letter in caption.lower()]


@exercise.mistake(
    "metadata-keeps-everything",
    "The metadata still holds each image and caption, so the batch carries them twice. Leave "
    "those two keys out.",
    "slip",
)
class KeepsAll(Reference):
    def collate_metadata(self, samples: list[Record]) -> Record:
        return {"metadata": [dict(sample) for sample in samples]}


@exercise.mistake(
    "empty-text-becomes-float",
    "An empty caption turns the text into floats, because `torch.tensor([])` is float32. Say "
    "which dtype you want.",
    "slip",
)
class FloatText(Reference):
    def collate_text(self, captions: list[str]) -> Record:
        right = super().collate_text(captions)
        return right | {"text": right["text"].to(torch.tensor(self.ids(captions[0])).dtype)}


@exercise.mistake(
    "methods-bypassed",
    "A subclass's own methods are not used, so nobody can replace one part. Does `__call__` go "
    "through `self` for all three?",
    "slip",
)
class Bypasses(Reference):
    def __call__(self, samples: list[Record]) -> Record:
        return Reference(self.vocabulary, self.size_divisor, self.pad_id, self.unknown_id)(samples)


@exercise.mistake(
    "samples-or-vocabulary-changed",
    "The call mutates a sample or the vocabulary, as `pop`, `del` and `setdefault` do. The next "
    "epoch needs them as they were, so build new dicts.",
    "slip",
    manner="inputs",
)
class Pops(Reference):
    def __call__(self, samples: list[Record]) -> Record:
        batch = super().__call__(samples)
        for each in samples:
            del each["image"]
        return batch
