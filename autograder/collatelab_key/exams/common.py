"""The parameters, words and mistakes that the families share."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from collatelab.course.exams.family import Contract, Demand, Oddity, Parameter, Rule, Samples, Slip

LARGE = 2**53 - 1

SIDE = Parameter(
    "side", {"end": "after", "start": "before"}, "other-padding-side", "padding goes {} the data"
)
MASK = Parameter(
    "mask",
    {
        "real": "`True` on real data and `False` on padding",
        "filler": "`True` on padding and `False` on real data",
    },
    "mask-the-other-way-round",
    "the mask is {}",
)

NO_SIDE_EFFECTS = (
    "- **No side effects.** Do not mutate the inputs, the list included. Keep nothing between\n"
    "  calls, and never change a result that you have already returned."
)
TIES = Demand("Samples that tie stay in their given order.", groups=("ties",))
LAST_LINE = "The example below the answer's cell shows one batch in full."


def limit(noun: str, *options: int) -> Parameter:
    words = {option: str(option) for option in options}
    return Parameter("limit", words, "other-limit", f"a sample keeps at most {{}} {noun}")


def keep(noun: str) -> Parameter:
    words = {"first": "first", "last": "last"}
    return Parameter("keep", words, "cut-at-the-other-end", f"a long sample keeps its {{}} {noun}")


def ignore(subject: str) -> Parameter:
    return Parameter("ignore", {-100: "-100", -1: "-1"}, "other-ignore-value", f"{subject} {{}}")


@dataclass(frozen=True)
class Order:
    """Every contract sorts its samples, so that none is easier for not having to."""

    field: str  # whose length is a sample's size
    noun: str

    @property
    def parameter(self) -> Parameter:
        options = {
            "most-first": f"by their number of {self.noun} before truncation, most first",
            "fewest-first": f"by their number of {self.noun} before truncation, fewest first",
            "highest-priority-first": 'by `"priority"`, highest first',
            "lowest-priority-first": 'by `"priority"`, lowest first',
        }
        return Parameter("order", options, "sorted", "the samples are sorted {}")

    def prose(self, contract: Contract) -> str:
        return (
            f"- **Order.** Sort the samples {self.parameter.words(contract)}.\n"
            "  Samples that tie stay in their given order. Every field follows the sorted order."
        )

    def code(self, contract: Contract) -> str:
        by_priority, falling = _read(contract["order"])
        key = 'sample["priority"]' if by_priority else f'len(sample["{self.field}"])'
        return f"sorted(batch, key=lambda sample: {key}{', reverse=True' if falling else ''})"

    def hint(self, contract: Contract) -> str:
        return (
            "Put the samples in order before anything else, and build every field from that list. "
            f"`{self.code(contract)}` keeps ties as they were, and leaves `batch` alone."
        )

    def apply(self, contract: Contract, batch: Samples) -> Samples:
        if contract["order"] is None:
            return batch
        by_priority, falling = _read(contract["order"])
        sizes = [min(len(s[self.field]), contract.get("sizes_up_to", LARGE)) for s in batch]
        values = [s["priority"] for s in batch] if by_priority else sizes
        distinct = sorted(set(values), reverse=falling)
        return [sample for value in distinct for sample, own in zip(batch, values) if own == value]

    def oddities(self) -> list[Oddity]:
        def untied(contract: Contract, batch: Samples) -> Samples:
            by_priority = _read(contract["order"])[0]
            return [
                *{s["priority"] if by_priority else len(s[self.field]): s for s in batch}.values()
            ]

        def short(contract: Contract, batch: Samples) -> Samples:
            return [sample for sample in batch if len(sample[self.field]) <= contract["limit"]]

        return [
            Oddity("two samples tie in the order", untied),
            Oddity(f"a sample has more {self.noun} than the limit", short),
        ]

    def slips(self, reference: Rule, limits: Parameter) -> list[Slip]:
        def off_by(step: int, name: str, word: str) -> Slip:
            """Under most contracts this is another option, so under the rest it costs the same."""
            return Slip(
                name,
                f"A long sample keeps one {word} than the limit. Where does your cut end?",
                lambda contract, batch: reference(
                    contract | {"limit": contract["limit"] + step}, batch
                ),
                is_form=True,
                applies=lambda contract: contract["limit"] + step not in limits.options,
            )

        return [
            off_by(1, "one-too-many-kept", "more"),
            off_by(-1, "one-too-few-kept", "fewer"),
            Slip(
                "not-sorted",
                "The samples are in their given order, as in most lessons. Here they are sorted.",
                lambda contract, batch: reference(contract | {"order": None}, batch),
                is_convention=True,
            ),
            Slip(
                "ties-reversed",
                "Samples that tie come back in reverse. Reversing a sorted list does that, and "
                "`sorted(..., reverse=True)` does not.",
                lambda contract, batch: reference(contract, batch[::-1]),
            ),
            Slip(
                "sorted-after-cutting",
                "The samples are sorted by what is left of them, so all the long ones tie. Sort "
                "them first, and truncate them afterwards.",
                lambda contract, batch: reference(
                    contract | {"sizes_up_to": contract["limit"]}, batch
                ),
                is_form=True,
                applies=lambda contract: not _read(contract["order"])[0],
            ),
            Slip(
                "not-cut",
                "Long samples come back whole. The contract sets a limit on each.",
                lambda contract, batch: reference(contract | {"limit": LARGE}, batch),
                "misses",
            ),
        ]


def _read(order: str) -> tuple[bool, bool]:
    return "priority" in order, order.startswith(("most", "highest"))


def label_zero_ignored(reference: Rule) -> Slip:
    return Slip(
        "label-zero-ignored",
        "The label 0 is treated as missing. `label or ...` and `if label` cannot tell 0 from "
        "`None`; `label is None` can.",
        lambda contract, batch: reference(
            contract, [s | {"label": s["label"] or None} for s in batch]
        ),
    )


def labels_of(contract: Contract, batch: Samples) -> np.ndarray:
    return integers([contract["ignore"] if s["label"] is None else s["label"] for s in batch])


def labels_code(contract: Contract) -> str:
    ignored = contract["ignore"]
    return f'[{ignored} if sample["label"] is None else sample["label"] for sample in batch]'


def padded(contract: Contract, items: list[Any], pad_value: Any, width: int) -> list[Any]:
    padding = [pad_value] * (width - len(items))
    return items + padding if contract["side"] == "end" else padding + items


def mask_of(contract: Contract, counts: Sequence[int], width: int) -> np.ndarray:
    real = contract["mask"] == "real"
    return np.array([padded(contract, [real] * n, not real, width) for n in counts], dtype=bool)


def real_code(contract: Contract, counts: str, width: str) -> str:
    test = "<" if contract["side"] == "end" else f">= {width} -"
    return f"torch.arange({width}) {test} {counts}[:, None]"


def mask_code(contract: Contract) -> str:
    return "real" if contract["mask"] == "real" else "(~real)"


def integers(values: Any) -> np.ndarray:
    return np.array(values, dtype=np.int64)


def table(contract: Contract, *rows: tuple[str, str, str]) -> str:
    lines = [
        f'| `"{key}"` | `{dtype}` | `{shape}` | {holds} |'
        for key, (dtype, shape, holds) in zip(contract["keys"], rows, strict=True)
    ]
    return "\n".join(["| Key | dtype | Shape | Holds |", "|---|---|---|---|", *lines])


def returning(contract: Contract, *values: str) -> str:
    lines = [f'    "{key}": {value},' for key, value in zip(contract["keys"], values, strict=True)]
    return "\n".join(["return {", *lines, "}"])


def unsorted(
    rng: random.Random, sizes: Sequence[int], make: Callable[[int], dict[str, Any]]
) -> Samples:
    """Samples of these sizes, shuffled, whose priorities all differ."""
    shuffled, priorities = rng.sample(sizes, len(sizes)), rng.sample(range(1, 50), len(sizes))
    return [make(size) | {"priority": priority} for size, priority in zip(shuffled, priorities)]


def crowd(
    rng: random.Random, sizes: Sequence[int], make: Callable[[int], dict[str, Any]]
) -> Samples:
    """Many ties, in a batch large enough for an unstable sort to show."""
    return [make(rng.choice(sizes)) | {"priority": rng.randint(-1, 2)} for _ in range(40)]
