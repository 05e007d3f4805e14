"""Volumes, which are ragged in depth, and audio, which is ragged on its last axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch

from collatelab.learn.drawing import canvas
from collatelab.learn.drawing.fields import (
    Fields,
    as_tensor,
    find_lengths,
    find_mask,
    is_unnamed,
    samples_of,
    take_details,
    titles,
)
from collatelab.learn.drawing.images import CHANNELS, IMAGE_KEYS, MIN_GREY_SIDE, MIN_SIDE
from collatelab.learn.drawing.tree import heading
from collatelab.learn.drawing.view import Options, View, cut_note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AUDIO_KEYS = ("audio", "waveform", "waveforms")
MIN_AUDIO_LENGTH = 1000
ENVELOPE_POINTS = 1200


def volume_views(fields: Fields, options: Options) -> list[View]:
    for name, value in fields.items():
        tensor = as_tensor(value)
        if tensor is not None and _is_one_volume(name, tensor, fields):
            value, tensor = [value], None
        samples = samples_of(value, options.limit)
        if not samples or any(s.ndim != 3 or not s.numel() for s in samples):
            continue
        if samples[0].dtype == torch.bool or name.endswith("mask"):
            continue
        told = None if tensor is None else _find_padding(fields, tensor)
        # A batch of three-slice volumes has the shape of colour images; its lengths tell.
        by_lengths = told and told[0] == "lengths" and len(fields) <= 3
        if by_lengths or not all(_is_picture(sample) for sample in samples):
            title = heading(name, fields.pop(name))
            rows = _Rows(fields, len(value), samples, told, options)
            return [_volume_view(title, samples, rows)]
    return []


def _is_picture(sample: torch.Tensor) -> bool:
    channels_last = sample.shape[2] in CHANNELS and min(sample.shape[:2]) >= MIN_SIDE
    return sample.dtype != torch.int16 and (len(sample) in CHANNELS or channels_last)


def _is_one_volume(name: str, tensor: torch.Tensor, fields: Fields) -> bool:
    if tensor.ndim != 3 or _is_picture(tensor):
        return False
    large = len(fields) == 1 and min(tensor.shape[1:]) >= MIN_GREY_SIDE
    return name in IMAGE_KEYS or tensor.dtype == torch.int16 or large


def _find_padding(fields: Fields, padded: torch.Tensor) -> tuple[str, torch.Tensor] | None:
    """A mask `[B, L]` for `padded [B, L, *]`, and the field that it comes from."""
    if full := find_mask(fields, padded.shape):
        return full[0], full[1].flatten(2).any(2)
    return find_mask(fields, padded.shape[:2]) or find_lengths(fields, padded)


class _Rows:
    """What both pictures say of each sample: which part is real, and a caption."""

    def __init__(
        self,
        fields: Fields,
        size: int,
        samples: list[torch.Tensor],
        told: tuple[str, torch.Tensor] | None,
        options: Options,
    ) -> None:
        shown = len(samples)
        self.notes = cut_note(shown, size, "sample")
        self.real = [np.ones(len(sample), bool) for sample in samples]
        if told:
            del fields[told[0]]
            self.real = list(told[1][:shown].numpy())
            self.notes.insert(0, f"Hatched: padding, {(~told[1]).float().mean():.0%} of the batch.")
        self.captions = titles(take_details(fields, size, shown, options), shown)

    def summaries(self, unit: str) -> list[str]:
        return [f"{real.sum():,} {unit}" for real in self.real]

    def alt(self, noun: str, unit: str) -> str:
        pairs = enumerate(zip(self.summaries(unit), self.captions))
        return "\n".join(f"{noun} {i}: " + ", ".join(filter(None, pair)) for i, pair in pairs)


def _volume_view(title: str, volumes: list[torch.Tensor], rows: _Rows) -> View:
    def draw(figure: Figure) -> None:
        sides = [volume.float().amax(1).numpy() for volume in volumes]
        low, high = canvas.value_range(sides)
        panels = canvas.panels(figure, len(sides), 8, (1.35 if len(sides) > 3 else 2.2, 3.3))
        for index, (axes, side) in enumerate(zip(panels, sides)):
            extent = canvas.edges_of(side)
            image = axes.imshow(side, "gray", vmin=low, vmax=high, aspect="auto", extent=extent)
            canvas.hatch_padding(axes, np.broadcast_to(rows.real[index][:, None], side.shape))
            canvas.write_numbers(axes, side)
            canvas.whole_ticks(axes)
            axes.set(ylim=(max(map(len, sides)), 0), xticks=[], ylabel="slice", frame_on=False)
            if index % 8:
                axes.set(ylabel="", yticks=[])
            canvas.set_title(axes, rows.summaries("slices")[index], rows.captions[index], width=16)
        figure.colorbar(image, ax=panels, label="value")

    how = "Seen from the side: each pixel is the greatest value along the height."
    return canvas.picture(title, [*rows.notes, how], rows.alt("Volume", "slices"), draw)


def audio_views(fields: Fields, options: Options) -> list[View]:
    for name, value in fields.items():
        tensor = as_tensor(value)
        if tensor is not None and tensor.ndim == 1:
            value = tensor = tensor[None]
        samples = samples_of(value, options.limit)
        if not samples or not all(_is_waveform(sample) for sample in samples):
            continue
        longest = max(sample.shape[-1] for sample in samples)
        if name in AUDIO_KEYS or (is_unnamed(name) and longest >= MIN_AUDIO_LENGTH):
            told = None
            if tensor is not None:
                told = find_mask(fields, tensor.shape)
                if told and tensor.ndim == 3:
                    told = told[0], told[1].any(1)
                by_time = tensor.movedim(-1, 1)
                told = told or find_mask(fields, by_time.shape[:2]) or find_lengths(fields, by_time)
            title = heading(name, fields.pop(name))
            waves = [torch.atleast_2d(sample).T for sample in samples]
            return [_audio_view(title, waves, _Rows(fields, len(value), waves, told, options))]
    return []


def _is_waveform(sample: torch.Tensor) -> bool:
    has_channels = sample.ndim == 2 and len(sample) in (1, 2)
    return sample.is_floating_point() and (sample.ndim == 1 or has_channels)


def _audio_view(title: str, waves: list[torch.Tensor], rows: _Rows) -> View:
    def draw(figure: Figure) -> None:
        arrays = [wave.float().numpy() for wave in waves]
        peak = 1.05 * max(map(abs, canvas.value_range(arrays)))
        longest = max(1, *map(len, arrays))
        step = -(-longest // ENVELOPE_POINTS)
        panels = canvas.panels(figure, len(arrays), 1, (9, 0.75 + 0.6 / len(arrays)))
        for index, (axes, array) in enumerate(zip(panels, arrays)):
            starts = np.arange(0, len(array), step)
            for channel, colour in zip(array.T if len(array) else [], ("#0072B2", "#009E73")):
                lows, highs = (
                    np.minimum.reduceat(channel, starts),
                    np.maximum.reduceat(channel, starts),
                )
                axes.fill_between(starts, lows, highs, color=colour, linewidth=0.8)
            padding = ~rows.real[index]
            for start, end in np.flatnonzero(np.diff(padding, prepend=0, append=0)).reshape(-1, 2):
                axes.axvspan(start, end, lw=0, fc="none", ec=canvas.HATCH_COLOUR, hatch="//")
            axes.set(xlim=(0, longest), ylim=(-peak, peak))
            axes.tick_params(labelbottom=axes is panels[-1])
            parts = [rows.summaries("steps")[index], rows.captions[index]]
            axes.set_title(", ".join(filter(None, parts)), loc="left", pad=2)
        panels[-1].set_xlabel("time step")

    return canvas.picture(title, rows.notes, rows.alt("Waveform", "steps"), draw)
