"""Spellings and their pronunciations."""

from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import torch

from collatelab.learn.data._files import locate, read_table

_SPECIAL = ("<pad>", "<start>", "<end>")


@dataclass(repr=False)
class Pronunciations:
    """Words and how they sound. Item `i` of the first three lists is one sample."""

    words: list[str]
    phonemes: list[list[str]]
    pairs: list[tuple[torch.Tensor, torch.Tensor]]
    src_vocabulary: list[str]
    trg_vocabulary: list[str]

    def __len__(self) -> int:
        return len(self.words)

    def __repr__(self) -> str:
        fields = ".words .phonemes .pairs .src_vocabulary .trg_vocabulary"
        return f"<{len(self):,} pronunciations: {fields}>"


def pronunciations() -> Pronunciations:
    """12,000 words and names from the CMU Pronouncing Dictionary, already shuffled.

    .words           list[str]        "cat"
    .phonemes        list[list[str]]  ["K", "AE", "T"]
    .pairs           (src, trg) of 1-D int64 tensors: letter ids and phoneme ids. Neither is
                     empty, and no "<start>" or "<end>" is added.
    .src_vocabulary  id -> letter:  "<pad>", "<start>", "<end>", then a to z
    .trg_vocabulary  id -> phoneme: "<pad>", "<start>", "<end>", then the 39 phonemes
    """
    rows = read_table(locate("pronunciations/pronunciations.tsv"))
    words = [word for word, _ in rows]
    phonemes = [sounds.split() for _, sounds in rows]
    letters = [*_SPECIAL, *ascii_lowercase]
    sounds = [*_SPECIAL, *sorted({sound for row in phonemes for sound in row})]
    pairs = zip(_encode([list(word) for word in words], letters), _encode(phonemes, sounds))
    return Pronunciations(words, phonemes, list(pairs), letters, sounds)


def _encode(rows: list[list[str]], vocabulary: list[str]) -> list[torch.Tensor]:
    ids = {symbol: index for index, symbol in enumerate(vocabulary)}
    return [torch.from_numpy(np.array([ids[s] for s in row], np.int64)) for row in rows]
