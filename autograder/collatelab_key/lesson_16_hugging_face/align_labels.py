import itertools
import random
from collections.abc import Iterator

from collatelab.exercise import Call, Exercise, Named, call

WordIds = list[int | None]


def reference(word_ids: WordIds, word_labels: list[int]) -> list[int]:
    labels = [-100] * len(word_ids)
    for word, label in enumerate(word_labels):
        if word in word_ids:
            labels[word_ids.index(word)] = label
    return labels


def fewer_tokens(case: Call) -> Iterator[Call]:
    word_ids, word_labels = case.args
    if word_labels:
        last = len(word_labels) - 1
        yield call([word for word in word_ids if word != last], word_labels[:-1])
        rest = [word and word - 1 for word in word_ids if word != 0]
        yield call(rest, word_labels[1:])


exercise = Exercise(
    "align_labels",
    reference,
    points=2,
    shrink=fewer_tokens,
    hints=[
        "Go through `word_ids`, and give each token one label. A token is special, or the first of "
        "its word, or a later piece of its word.",
        "A token is the first of its word when its word id differs from that of the token before "
        "it. Test for a special token with `is None`, because word 0 is a real word.",
        "Keep `previous = None`. For each `word`, append -100 if `word is None or word == "
        "previous`, and otherwise `word_labels[word]`. Then set `previous = word`.",
    ],
    why="Each token is compared with the one before it. The label is looked up by the word id, and "
    "not by counting, so a word that has no tokens cannot shift the labels after it.",
)
exercise.point("The first token of each word has that word's label, and every other token -100.")
exercise.clause("A word may have no tokens.", groups=["words without tokens"])
exercise.clause("Special tokens may be anywhere or nowhere, and lists empty.", groups=["edges"])


def sentence(rng: random.Random, count: int) -> Call:
    pieces = [2, 3, 1, *rng.choices([1, 1, 2, 4], k=count - 3)]
    rng.shuffle(pieces)
    word_ids = [word for word, size in enumerate(pieces) for _ in range(size)]
    return call([None, *word_ids, None], rng.choices(range(9), k=count))


@exercise.cases("basics", weight=4)
def basics(rng: random.Random) -> Iterator[Call]:
    yield call([None, 0, 0, 1, None], [7, 4])
    yield call([None, 0, 1, 1, 1, 2, None], [5, 8, 6])
    yield call([None, 0, 1, 1, 2, None], [0, 0, 1])
    yield sentence(rng, 5)
    yield sentence(rng, 12)


@exercise.cases("words without tokens", weight=2)
def missing(rng: random.Random) -> Iterator[Call]:
    yield call([None, 0, 1, None], [7, 4, 9])
    yield call([None, 0, 2, 2, None], [7, 4, 9])
    yield call([None, 1, 1, 4, None], rng.sample(range(9), 6))
    yield call([None, None], [3])


@exercise.cases("edges", weight=1)
def edges(rng: random.Random) -> Iterator[Call]:
    yield call([0], [5])
    yield call([0, 0, 1], [5, 6])
    yield call([0, None, 1, 1], [5, 6])
    yield call([None, None, 0, None, None], [5])
    yield call([], [])
    # Python shares small ints, so comparing word ids with `is` fails only past 256.
    word_ids = [int(half / 2) for half in range(600)]
    yield call([None, *word_ids, None], rng.choices(range(9), k=300))


@exercise.also_right
def by_runs(word_ids: WordIds, word_labels: list[int]) -> list[int]:
    labels = []
    for word, run in itertools.groupby(word_ids):
        labels.append(-100 if word is None else word_labels[word])
        labels += [-100 for _ in list(run)[1:]]
    return labels


@exercise.also_right
def each_label_used_once(word_ids: WordIds, word_labels: list[int]) -> list[int]:
    unused: dict[int | None, int] = dict(enumerate(word_labels))
    return [unused.pop(word, -100) for word in word_ids]


def words_of(given: Named) -> list[int]:
    return [word for word in given["word_ids"] if word is not None]


exercise.feature(
    "a word has more than one token",
    lambda given: len(set(words_of(given))) < len(words_of(given)),
    lambda given: [{"word_ids": [word for word, _ in itertools.groupby(given["word_ids"])]}],
)
exercise.feature(
    "a word has no tokens",
    lambda given: len(set(words_of(given))) < len(given["word_labels"]),
    lambda given: [{"word_ids": [None, *range(len(given["word_labels"])), None]}],
)
exercise.feature(
    "there is no special token at the start or at the end",
    lambda given: given["word_ids"][:1] != [None] or given["word_ids"][-1:] != [None],
    lambda given: [{"word_ids": [None, *given["word_ids"], None]}],
)


def tokens(fields: Named, given: Named) -> Iterator[tuple[int | None, int]]:
    return zip(given["word_ids"], fields["result"])


@exercise.edit(
    "every-piece-labelled",
    "The later tokens of a word have its label too. Some recipes do that, but then a long word "
    "counts several times in the loss. This contract gives them -100.",
    "slip",
    convention=True,
)
def every_piece(fields: Named, given: Named) -> Named:
    labels = given["word_labels"]
    return {"result": [old if w is None else labels[w] for w, old in tokens(fields, given)]}


@exercise.edit(
    "last-piece-labelled",
    "The label is on the last token of each word. That suits a model that reads only leftwards, "
    "but this contract puts it on the first.",
    "slip",
    convention=True,
)
def last_piece(fields: Named, given: Named) -> Named:
    return {"result": reference(given["word_ids"][::-1], given["word_labels"])[::-1]}


@exercise.edit(
    "word-zero-taken-for-special",
    "Word 0 has no label. Do you test `if word` or `if not word`? Those treat 0 like `None`.",
    "misses",
)
def falsy(fields: Named, given: Named) -> Named:
    return {"result": [-100 if word == 0 else old for word, old in tokens(fields, given)]}


@exercise.edit(
    "special-tokens-labelled-zero",
    "The special tokens have the label 0, which is a real class, so the model is trained on them. "
    "Which value does the loss ignore?",
    "misses",
)
def specials_zero(fields: Named, given: Named) -> Named:
    return {"result": [0 if word is None else old for word, old in tokens(fields, given)]}


@exercise.edit(
    "special-tokens-skipped",
    "The special tokens have no entry, so the list is too short and each label is at the wrong "
    "position. Every token needs a label, even if it is -100.",
    "misses",
)
def specials_dropped(fields: Named, given: Named) -> Named:
    return {"result": [old for word, old in tokens(fields, given) if word is not None]}


@exercise.edit(
    "word-id-as-label",
    "Each word's first token has the word's index, and not its label. Look the index up in "
    "`word_labels`.",
    "misses",
)
def index_itself(fields: Named, given: Named) -> Named:
    return {"result": [old if old == -100 else word for word, old in tokens(fields, given)]}


@exercise.mistake(
    "words-counted",
    "After a word that has no tokens, each word gets the label of an earlier one. Do you count the "
    "words as you meet them? The word id already says which label to take.",
    "slip",
)
def counted(word_ids: WordIds, word_labels: list[int]) -> list[int]:
    labels = iter(word_labels)
    return [-100 if old == -100 else next(labels) for old in reference(word_ids, word_labels)]


@exercise.mistake(
    "labels-compared-for-words",
    "A word gets -100 when it has the same label as the word before it. Do you compare labels to "
    "see where a word starts? Compare the word ids.",
    "misses",
)
def by_label(word_ids: WordIds, word_labels: list[int]) -> list[int]:
    spread = [-100 if word is None else word_labels[word] for word in word_ids]
    return [-100 if label == before else label for before, label in zip([-100, *spread], spread)]


@exercise.mistake(
    "labels-not-aligned",
    "The labels follow one another with no gaps, one for each word, so they slip out of place "
    "after the first word that has several tokens. Let `word_ids` say where each belongs.",
    "no-work",
)
def unaligned(word_ids: WordIds, word_labels: list[int]) -> list[int]:
    return [-100, *word_labels, *[-100] * len(word_ids)][: len(word_ids)]


@exercise.mistake(
    "word-labels-used-up",
    "The call mutates its input, as `word_labels.pop(0)` does. Next epoch the labels would be "
    "gone. Read them by index.",
    "slip",
    manner="inputs",
)
def consumes(word_ids: WordIds, word_labels: list[int]) -> list[int]:
    labels = reference(word_ids, word_labels)
    word_labels.clear()
    return labels
