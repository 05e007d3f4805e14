"""WordNet's definitions."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from collatelab.learn.data._files import locate, read_table

_TOKEN = re.compile(r"<(?:pad|unk|end)>|[^\W_]+(?:'[^\W_]+)*")
_UNKNOWN = 1


@dataclass(repr=False)
class Glosses:
    """Dictionary definitions ("glosses"). Item `i` of the first four lists is one sample."""

    texts: list[str]
    tokens: list[list[int]]
    labels: list[int]
    words: list[str]
    classes: list[str]
    vocabulary: list[str]

    def encode(self, text: str) -> list[int]:
        """One id for each word. Case and punctuation are dropped; an unknown word is 1."""
        return [self._ids.get(word, _UNKNOWN) for word in _split(text)]

    def decode(self, ids: Iterable[int]) -> str:
        """The words of a list or 1-D tensor of ids, joined by spaces."""
        indices = [int(index) for index in ids]
        for index in indices:
            # A list would accept -100, the label that losses ignore, and give some rare word.
            if not 0 <= index < len(self.vocabulary):
                raise IndexError(f"{index} is not an id from 0 to {len(self.vocabulary) - 1}")
        return " ".join(self.vocabulary[index] for index in indices)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return f"<{len(self):,} glosses: .texts .tokens .labels .words .classes .vocabulary>"


def glosses() -> Glosses:
    """12,000 definitions of English nouns from WordNet, 2,000 in each class, already shuffled.

    .texts       list[str]        the definitions
    .tokens      list[list[int]]  each definition as word ids; never empty, no "<end>" added
    .labels      list[int]        indices into .classes
    .words       list[str]        the word or phrase that each one defines
    .classes     list[str]        animal, artifact, food, location, person, plant
    .vocabulary  list[str]        id -> word: "<pad>", "<unk>", "<end>", then every word that
                                  the definitions use twice or more, commonest first

    .encode(text) and .decode(ids) convert between text and ids. Many of .words are too rare
    to be in the vocabulary, and encode as "<unk>".
    """
    shared = _read_glosses(locate("glosses/glosses.tsv"))
    return Glosses(
        texts=shared.texts.copy(),
        tokens=[row.copy() for row in shared.tokens],
        labels=shared.labels.copy(),
        words=shared.words.copy(),
        classes=shared.classes.copy(),
        vocabulary=shared.vocabulary.copy(),
    )


def text_file() -> Path:
    """The path of a UTF-8 text file of 500 lines, each `word: definition`."""
    return locate("glosses/definitions.txt")


@cache
def _read_glosses(path: Path) -> Glosses:
    names, words, texts = (list(column) for column in zip(*read_table(path)))
    classes = sorted(set(names))
    split = [_split(text) for text in texts]
    counts = Counter(word for row in split for word in row)
    common = sorted((w for w, n in counts.items() if n > 1), key=lambda w: (-counts[w], w))
    vocabulary = ["<pad>", "<unk>", "<end>", *common]
    ids = {word: index for index, word in enumerate(vocabulary)}
    tokens = [[ids.get(word, _UNKNOWN) for word in row] for row in split]
    return Glosses(texts, tokens, [classes.index(n) for n in names], words, classes, vocabulary)


def _split(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())
