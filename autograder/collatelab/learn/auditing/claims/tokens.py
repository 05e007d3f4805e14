"""Token ids, and the mask and the labels that go with them, under Hugging Face's names."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from collatelab.learn.auditing.claims.claim import Claim, Law, Record
from collatelab.learn.auditing.pad_ids import IGNORED
from collatelab.learn.auditing.settings import MAX_LENGTH
from collatelab.learn.auditing.trees import Path, name_of

IDS = "input_ids|token_ids|tokens"
_CHOSEN = r"^mask(ed)?_\w*(indices|pos\w*)$|^mlm_mask$"
_LOSS_MASKS = ("loss_mask", "completion_mask", "response_mask", "assistant_masks", "label_mask")

_ONE_FOR_EACH_TOKEN = Law("fields-misaligned")
_HIDES_ONLY_PADDING = Law("wrong-mask")
_HIDES_ALL_PADDING = Law("wrong-mask", broken=0.15)
_PADDING_IS_IGNORED = Law("wrong-labels", broken=0.05)
_LAST_LABEL_IS_ITS_TOKEN = Law("wrong-labels", broken=0.7)
_PLACEHOLDERS_ARE_IGNORED = Law("wrong-labels", broken=0.5)
_ONE_IGNORE_INDEX = Law("wrong-labels")
_WIDE_ENOUGH = Law("wrong-dtype")
_SHIFTED_ONCE = Law("wrong-labels", broken=0.7)
_WITHIN_ITS_LIMIT = Law("setting-ignored")
_SOMETHING_TO_LEARN = Law("nothing-to-learn", may_be_chance=True)
_ENDS_COME_ONCE = Law("special-token-doubled", broken=1.0)
_SPAN_IS_INSIDE = Law("out-of-range")


def token_claims(record: Record) -> Iterator[Claim]:
    named_ids = record.named(f"(^|_)({IDS})($|_)")
    for path, ids in named_ids:
        if ids.ndim == 1 and ids.dtype.kind in "iu" and len(ids):
            yield from _Text(record, path).claims()
    for path, mask in record.named(f"(^|_)({'|'.join(_LOSS_MASKS)})s?$") if named_ids else ():
        if mask.ndim == 1 and mask.size:
            breach = (
                f"{record.name(path)} is 0 throughout, so nothing is learnt from it. Was the "
                "target cut off?"
            )
            yield Claim(_SOMETHING_TO_LEARN, path, "" if mask.any() else breach)
    for (path, chosen), (_, real) in itertools.product(
        record.named(_CHOSEN), record.named("attention_mask$")
    ):
        if chosen.shape == real.shape and chosen.dtype == bool and real.ndim == 1:
            breach = f"{record.name(path)} chooses places in the padding."
            yield Claim(_PADDING_IS_IGNORED, path, breach * bool(chosen[real == 0].any()))
    texts = [(p, a) for p, a in record.named("^(x|y|)$|input|label|target") if a.dtype.kind == "i"]
    if len(texts) == 2 and texts[0][1].ndim == 1 and texts[0][1].shape == texts[1][1].shape:
        yield from _shift(record, *texts[0], *texts[1])


def _shift(
    record: Record, left: Path, inputs: np.ndarray, right: Path, targets: np.ndarray
) -> Iterator[Claim]:
    """Targets are the inputs as they stand, for a model that shifts them, or else one place on."""
    if len(set(inputs.tolist())) > 4:
        likeness = [(inputs[n:] == targets[: len(inputs) - n]).mean() for n in range(3)]
        breach = f"{record.name(right)} is shifted twice: two tokens ahead of {record.name(left)}."
        yield Claim(_SHIFTED_ONCE, right, breach * bool(likeness[2] > max(0.7, *likeness[:2])))


class _Text:
    def __init__(self, record: Record, path: Path) -> None:
        self.record, self.path, self.ids = record, path, record.fields[path]
        self.name = record.name(path)
        # A model may put something, such as an image, before the tokens or among them.
        self.has_prefix = bool(record.named("pixel|image|prefix|past|embed|audio"))
        self.mask_path = self._beside("attention_mask")
        self.real: np.ndarray | None = None
        if self.mask_path and record.fields[self.mask_path].shape == self.ids.shape:
            self.real = record.fields[self.mask_path] != 0

    def _beside(self, *roles: str) -> Path | None:
        """As `chosen_labels` is beside `chosen_input_ids`."""
        paths = ((*self.path[:-1], re.sub(IDS, role, name_of(self.path))) for role in roles)
        fields = self.record.fields
        return next((path for path in paths if path in fields and fields[path].ndim == 1), None)

    def claims(self) -> Iterator[Claim]:
        yield from self._lengths()
        yield from self._mask()
        yield from self._ends()
        yield from self._span()
        yield from self._teacher_forcing()
        yield from self._dtype(self.path, 4)
        if path := self._beside(*_LOSS_MASKS):
            yield from self._loss_mask(path)
        elif path := self._beside("labels"):
            yield from self._labels(path)

    def _lengths(self) -> Iterator[Claim]:
        most = self.record.settings.amount(MAX_LENGTH) if self.record.root == "sample" else None
        if most and name_of(self.path) == "input_ids":
            breach = f"{most[0]} is {most[1]}, but {self.name} has {len(self.ids)} tokens."
            yield Claim(_WITHIN_ITS_LIMIT, self.path, breach * (len(self.ids) > most[1] + 2))
        for role in ("attention_mask", "token_type_ids", "position_ids", *_LOSS_MASKS):
            if path := self._beside(role):
                extra = len(self.record.fields[path]) - len(self.ids)
                is_shifted = role in _LOSS_MASKS and extra == -1
                breach = (
                    f"{self.name} has {len(self.ids)} tokens, but {self.record.name(path)} has "
                    f"{len(self.ids) + extra} entries."
                )
                is_kept = not extra or is_shifted or (extra > 0 and self.has_prefix)
                yield Claim(_ONE_FOR_EACH_TOKEN, path, "" if is_kept else breach)
                if role == "attention_mask":
                    breach = "" if extra > 1 else breach
                    yield Claim(_ONE_FOR_EACH_TOKEN, path, breach, reading="after virtual tokens")

    def _mask(self) -> Iterator[Claim]:
        if self.real is None or self.mask_path is None:
            return
        name, hidden = self.record.name(self.mask_path), self.ids[~self.real]
        shown = self.ids[self.real]
        # Some masks are true on the padding.
        is_inverted = self.record.fields[self.mask_path].dtype == bool and len(set(shown)) < 2
        breach = f"{name} is 0 on real tokens of {self.name}, and not only on its padding."
        # A decoder's inputs are shifted, and keep one token that has nothing to predict.
        spare = int("decoder" in name)
        is_kept = len(set(hidden[spare:].tolist())) < 2 or is_inverted
        yield Claim(_HIDES_ONLY_PADDING, self.mask_path, "" if is_kept else breach)
        # Where there is an image, a run of one token may hold its place.
        run = 0 if self.has_prefix else _padding_at_an_end(shown)
        breach = f"{name} is 1 on {run} places of {self.name} that hold padding."
        yield Claim(_HIDES_ALL_PADDING, self.mask_path, breach if run > 2 else "")

    def _ends(self) -> Iterator[Claim]:
        tokens = (self.ids if self.real is None else self.ids[self.real]).tolist()
        for end, text in (("starts", tokens), ("ends", tokens[::-1])):
            if len(text) > 3:
                breach = (
                    f"{self.name} {end} with {text[0]} twice. Is that token added in two places?"
                )
                is_doubled = text[0] == text[1] != text[2]
                yield Claim(_ENDS_COME_ONCE, self.path, breach * is_doubled, beside=(end,))

    def _teacher_forcing(self) -> Iterator[Claim]:
        labels = self.record.fields.get((*self.path[:-1], "labels"), self.ids[:0])
        if name_of(self.path) == "decoder_input_ids" and labels.shape == self.ids.shape:
            is_shown = len(self.ids) > 2 and bool(
                ((labels == self.ids) | (labels == IGNORED)).all()
            )
            breach = f"{self.name} is the labels themselves. It should run one token behind them."
            yield Claim(_SHIFTED_ONCE, self.path, breach * is_shown)

    def _dtype(self, path: Path, fewest_bytes: int) -> Iterator[Claim]:
        dtype = self.record.fields[path].dtype
        if self.record.root == "batch" and name_of(self.path).endswith("_ids"):
            breach = f"{self.record.name(path)} is {dtype}, which an embedding or a loss refuses."
            yield Claim(_WIDE_ENOUGH, path, breach * (dtype.itemsize < fewest_bytes))

    def _span(self) -> Iterator[Claim]:
        length = len(self.ids)
        for path, place in self.record.named("^(start|end)_positions?$"):
            if place.size == 1 and name_of(self.path) == "input_ids":
                at = int(place.item())
                # Models for question answering ignore an answer at exactly this length.
                is_outside = at > length or (
                    self.real is not None
                    and 0 < at < length
                    and not self.real[at - 1 : at + 1].any()
                )
                breach = f"{self.record.name(path)} is {at}, which is no token of {self.name}."
                yield Claim(_SPAN_IS_INSIDE, path, breach * is_outside)

    def _loss_mask(self, path: Path) -> Iterator[Claim]:
        counted, name = self.record.fields[path] != 0, self.record.name(path)
        if self.real is not None and counted.shape == self.real.shape:
            # Where the attention mask hides real tokens, it is that mask which is wrong.
            is_padding = len(set(self.ids[counted & ~self.real].tolist())) == 1
            is_counted = is_padding and counted[~self.real].sum() > 1
            breach = f"{name} is 1 on the padding, so the loss is taken there too."
            yield Claim(_PADDING_IS_IGNORED, path, breach * bool(is_counted))

    def _labels(self, path: Path) -> Iterator[Claim]:
        labels, name = self.record.fields[path], self.record.name(path)
        if labels.dtype.kind != "i" or len(labels) < 3:
            return
        counted = labels != IGNORED
        is_scattered = counted.any() and np.ptp(np.flatnonzero(counted)) >= counted.sum()
        # Tokens that are hidden at random may by chance be none.
        is_drawn = is_scattered and not np.isin(labels[counted], self.ids).all()
        breach = f"All of {name} is -100, so nothing is learnt from it. Was the reply cut off?"
        yield Claim(
            _SOMETHING_TO_LEARN, path, "" if counted.any() else breach, excuses=bool(is_drawn)
        )
        stray = labels[counted & (labels < 0)]
        breach = (
            f"{name} holds {stray[:1].tolist()} beside -100, and a loss ignores only one value."
        )
        yield Claim(_ONE_IGNORE_INDEX, path, breach * bool(len(stray) and not counted.all()))
        yield from self._dtype(path, 8)
        yield from self._labels_on_padding(path, labels)
        if labels.shape == self.ids.shape and counted.sum() > 2:
            yield from self._labels_copy_tokens(path, labels, counted)

    def _labels_on_padding(self, path: Path, labels: np.ndarray) -> Iterator[Claim]:
        padding = self.ids[:0] if self.real is None else self.ids[~self.real]
        if len(padding) < 2 or name_of(self.path) != "input_ids":
            return
        run = _padding_at_an_end(labels)
        is_counted = run > 2 and padding[0] in (labels[0], labels[-1]) and labels[-1] != IGNORED
        breach = (
            f"{self.record.name(path)} is padded with the pad id, {padding[0]}, so the loss is "
            "taken on the padding too. Pad labels with -100, the ignore index."
        )
        yield Claim(_PADDING_IS_IGNORED, path, breach * bool(is_counted))

    def _labels_copy_tokens(
        self, path: Path, labels: np.ndarray, counted: np.ndarray
    ) -> Iterator[Claim]:
        """A causal model's labels are its tokens, as they stand or one place on."""
        if self.record.named("pixel|image"):
            runs = ((token, len(list(run))) for token, run in itertools.groupby(labels.tolist()))
            held = next((token for token, size in runs if token > 0 and size > 3), None)
            breach = (
                f"{self.record.name(path)} keeps a run of {held}, which seems to hold the image's "
                "place. A model cannot predict it, so its label should be -100."
            )
            yield Claim(_PLACEHOLDERS_ARE_IGNORED, path, breach * bool(held))
        places = np.flatnonzero(counted)
        wrong = places[labels[places] != self.ids[places]]
        is_last_alone = wrong.tolist() == [places[-1]]
        breach = (
            f"{self.record.name(path)} is a copy of {self.name}, but its last label is "
            f"{labels[places[-1]]} where the token is {self.ids[places[-1]]}."
        )
        yield Claim(_LAST_LABEL_IS_ITS_TOKEN, path, breach * is_last_alone)


def _padding_at_an_end(row: np.ndarray) -> int:
    """The length of a run at either end, of a value that a varied text holds nowhere else."""
    tokens = row.tolist()
    if len(set(tokens)) < 4:
        return 0
    runs = [0]
    for text in (tokens, tokens[::-1]):
        run = next(at for at, token in enumerate(text) if token != text[0])
        runs += [run] if text[0] not in text[run:-1] and text[0] != IGNORED else []
    return max(runs)
