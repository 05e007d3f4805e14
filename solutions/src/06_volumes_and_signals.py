# %% [markdown]
# # 06 · Volumes and signals
#
# Text is not the only variable-length data. CT scans differ in depth, and audio recordings in
# duration. Their values are measurements, so any pad value that you choose has a physical meaning.
# By the end you can:
#
# - batch volumes of unequal depth, and choose a pad value by looking at the data's scale;
# - measure the memory that dynamic padding saves;
# - pad the last dimension, or every dimension at once;
# - keep padding out of a convolution, and update the lengths after a step that shortens time.
#
# **Time:** about 75 minutes. **You need:** padding, lengths and masks
# ([lesson 04](04_padding.ipynb)).
#
# Run each cell in turn with Shift+Enter. A cell that needs one of your answers waits for it. After
# a kernel restart, choose **Run > Run All Above Selected Cell**.

# %% setup=true
import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from collatelab import audit, check, data, expect, fails, hint, predict, show, solution

# %% [markdown]
# ## Scans of unequal depth
#
# A CT scan is a stack of slices through the body: a **volume** `[D, H, W]`, whose elements are called
# **voxels**. The slices are usually of one size, but their number, the depth `D`, depends on the patient
# and on what the doctor asked for. Anything from 50 to 300 is common.
#
# We have one real scan, of an abdomen with a metal tube (a stent) in the main artery. To imitate
# many patients, we cut **slabs** from it: groups of consecutive slices, with depths that we choose.
# A slab's label is 1 if its middle is in the half of the scan nearer the head, and 0 if not. The
# label has no medical meaning.

# %%
slabs = data.ct_slabs(4)
for slab in slabs:
    image = slab["image"]
    print(type(image).__name__, image.dtype, list(image.shape), "label", slab["label"])

with fails():
    next(iter(DataLoader(slabs, batch_size=4)))

# %% [markdown]
# The default collate function accepts NumPy arrays, but it cannot stack these. We need to add
# slices of padding. Which pad value should we use?
#
# ## Zero is a measurement
#
# CT values are normally in **Hounsfield units**, a scale on which water is 0 and air is -1,000.
# Most soft tissue is close to water. So if you pad such a scan with zeros, you add something that
# looks like tissue. The usual choice is to pad with air, often as -1,024, the lowest value that
# many scanners store.
#
# But look at your own data before you follow a convention.

# %%
scan = data.ct_scan()
values, counts = np.unique(scan, return_counts=True)
print(f"values from {scan.min()} to {scan.max()}; {np.mean(scan == 0):.0%} of the voxels are 0")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), width_ratios=(1, 2), layout="constrained")
left.imshow(scan[128], cmap="gray", vmax=600)
left.set(title="The middle slice", xticks=[], yticks=[])
right.bar(values, counts, width=45, log=True)
for level, name in ((-1000, "air"), (0, "water")):
    right.axvline(level, color="grey", linestyle="--", linewidth=1)
    right.text(level - 30, counts.max(), name, ha="right", va="top")
right.set(
    xlim=(-1300, 2100),
    xlabel="value (dashed: landmarks of the Hounsfield scale)",
    ylabel="voxels",
    title="Nothing here is below 0",
)
show(
    figure,
    alt="A slice of the CT scan, and a histogram of its values. No value is below 0, so none is"
    " near the value of air.",
)

# %% [markdown]
# **No voxel in this file has the value of air.** Its publisher does not state a scale. It looks
# like Hounsfield units that have been **clipped**: every value below 0 was raised to 0. If so, air,
# fat and water are all 0 here. So in this file the background is 0, and -1,024 never occurs. In an
# unclipped scan, -1,024 is close to the background.
#
# So the pad value must be an argument. We make -1,024 the default, for unclipped scans, and we will
# test both on a model.
#
# There is one more problem. Scans are often stored as `int16`, and resampled ones as `float32`, and
# a dataset may hold both. Put your guess in place of the `...`, and run the cell again.

# %%
predict("mixed-dtypes-padded", [[40, 50], [0, -1]])

# %% [markdown]
# ### Exercise 1: `ct_collate` (3 points, about 12 minutes)
#
# Write `ct_collate(batch, pad_value=-1024.0)`, which pads CT volumes to one depth.
# `torch.from_numpy` makes a tensor from an array.
#
# For example, volumes of shapes `[2, 1, 2]` and `[1, 1, 2]` give `"images"` of shape
# `[2, 2, 1, 2]`, and `"lengths"` `[2, 1]`.
#
# - **Takes** a list of `B` samples `{"image": NumPy array [D_i, H, W], "label": int}`. `H` and `W`
#   are the same for all. Each array is `int16` or `float32`, and one batch may hold both.
# - **Returns** a dict with exactly the keys in the table, and the samples in their given order. `D`
#   is the greatest depth in the batch. Values arrive exactly as they were: nothing is clipped or
#   scaled.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# | Key | dtype | Shape | Holds |
# |---|---|---|---|
# | `"images"` | `float32` | `[B, D, H, W]` | each volume, then slices of `pad_value` to the end |
# | `"labels"` | `int64` | `[B]` | the labels |
# | `"lengths"` | `int64` | `[B]` | each volume's true depth |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` and every size may be 1, but not 0. Each array is C-contiguous (NumPy's usual layout).
# - `pad_value` is any float, perhaps with a fraction, and may also occur in the data.
# - A label may be as large as `2**53 - 1`, which `float32` would round.
# - The list itself is an input, so do not sort it or change it.
#
# </details>

# %% answer="ct_collate"
def ct_collate(batch: list[dict], pad_value: float = -1024.0) -> dict[str, Tensor]:
    """Return {"images": float32 [B, D, H, W], "labels": [B], "lengths": [B]}."""
    ### BEGIN SOLUTION
    volumes = [torch.from_numpy(sample["image"]).float() for sample in batch]
    return {
        "images": pad_sequence(volumes, batch_first=True, padding_value=pad_value),
        "labels": torch.tensor([sample["label"] for sample in batch]),
        "lengths": torch.tensor([len(volume) for volume in volumes]),
    }
    ### END SOLUTION


# %% example="ct_collate"
expect(
    ct_collate([
        {"image": np.array([[[40, 0]], [[300, 62]]], dtype=np.int16), "label": 1},
        {"image": np.array([[[0.5, -990.0]]], dtype=np.float32), "label": 0},
    ]),
    {
        "images": torch.tensor([[[[40.0, 0.0]], [[300.0, 62.0]]],
                                [[[0.5, -990.0]], [[-1024.0, -1024.0]]]]),
        "labels": torch.tensor([1, 0]),
        "lengths": torch.tensor([2, 1]),
    },
)

# %% [markdown]
# Here is the loader that failed, with your collate function. Slices are numbered from the pelvis, so
# the body is upside down.

# %%
# %%needs ct_collate
ct_batch = next(iter(DataLoader(slabs, batch_size=4, collate_fn=ct_collate)))
show(ct_batch)
print(f"the samples: {sum(slab['image'].nbytes for slab in slabs) / 1e6:.0f} MB")
print(f"the batch:   {ct_batch['images'].nbytes / 1e6:.0f} MB")

# %% [markdown]
# ## How much memory does it save?
#
# Volumes are large, and `float32` takes twice the memory of `int16`, so memory often limits a CT
# batch. You pad each batch to its own deepest volume, which is **dynamic padding**. How much memory
# does that save, compared with **fixed padding** to the deepest volume in the dataset? Guess a
# percentage, and then measure it.
#
# The share saved depends only on the depths, so we can use volumes that are one voxel wide. We draw
# their depths uniformly from several ranges. The widest is 50 to 300.

# %%
# %%needs ct_collate
places = np.random.default_rng(0).random(640)  # where each depth falls in its range
ranges = [(175 - spread, 175 + spread) for spread in range(0, 126, 25)]
saved = {batch_size: [] for batch_size in (2, 4, 8, 16)}
for low, high in ranges:
    depths = (low + places * (high - low)).round().astype(int)
    thin = [{"image": np.zeros((depth, 1, 1), np.int16), "label": 0} for depth in depths]
    for batch_size, shares in saved.items():
        sizes = [
            batch["images"].nbytes for batch in DataLoader(thin, batch_size, collate_fn=ct_collate)
        ]
        fixed = batch_size * depths.max() * 4  # bytes, as float32
        shares.append(100 * (1 - np.mean(sizes) / fixed))
        if (low, high) == ranges[-1]:
            print(f"depths {low} to {high}, batches of {batch_size:2}:",
                  f"the mean batch is {shares[-1]:2.0f}% smaller,",
                  f"the largest {1 - max(sizes) / fixed:.0%} smaller")

figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
for batch_size, shares in saved.items():
    axes.plot(
        [f"{low} to {high}" for low, high in ranges],
        shares,
        marker="o",
        label=f"batches of {batch_size}",
    )
axes.set(xlabel="range of depths (slices)", ylabel="memory saved in the mean batch (%)")
axes.legend(loc="upper left")
show(
    figure,
    alt="Memory saved against the range of depths, with one line for each batch size. The "
    "saving grows with the range, and is largest for the smallest batches.",
)

# %% [markdown]
# There is no single answer. The saving grows with the range of the depths. It shrinks as the batch
# grows, because a larger batch is more likely to contain a deep volume. A dataset with a few very
# deep scans would save more than these do.
#
# Now look at the largest batch. One batch always contains the deepest volume, and it is as large as
# with fixed padding. So dynamic padding saves work on average, but it does not lower the **peak
# memory**.
#
# ## The payoff: which pad value is harmless?
#
# Here is a small model. A 3-D convolution looks at each voxel together with its neighbours, and
# the result is averaged over the slices. It can treat padding in three ways:
#
# - **ignore the lengths**, and average over everything;
# - **mask the mean**, as in lesson 04;
# - **clear, then mask**: also set the padding to 0 before the convolution.
#
# We train it the third way on your batches, with low-resolution slabs so that it is quick. The
# slabs all overlap, so there is no fair validation set. A falling loss shows only that a model can
# learn from the batches.

# %%
class SlabClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv3d(1, 4, kernel_size=3, stride=(1, 2, 2), padding=1)
        self.head = nn.Linear(4 * 8 * 8, 2)

    def forward(self, batch, care="clear, then mask"):
        images, lengths = batch["images"] / 100, batch["lengths"]
        real = torch.arange(images.shape[1]) < lengths[:, None]
        if care == "clear, then mask":
            images = images.masked_fill(~real[:, :, None, None], 0)
        maps = self.convolution(images[:, None]).relu()  # [B, 4, D, 8, 8]
        slices = maps.transpose(1, 2).flatten(2)  # [B, D, features]
        if care == "ignore the lengths":
            return self.head(slices.mean(1))
        return self.head((slices * real[:, :, None]).sum(1) / lengths[:, None])


coarse_slabs = data.ct_slabs(48, min_depth=20, max_depth=100, stride=8)

# %%
# %%needs ct_collate
torch.manual_seed(0)
model = SlabClassifier()
optimiser = torch.optim.Adam(model.parameters(), lr=0.005)
for epoch in range(1, 9):
    losses = []
    for batch in DataLoader(coarse_slabs, batch_size=8, shuffle=True, collate_fn=ct_collate):
        loss = F.cross_entropy(model(batch), batch["labels"])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    if epoch in (1, 4, 8):
        print(f"epoch {epoch:2}: loss {np.mean(losses):.2f}")

# %% [markdown]
# Now use the test from lesson 04: compare each slab alone, where it has no padding, with the same
# slab in a batch. We try both pad values, in each of the three ways.

# %%
# %%needs ct_collate
def head_end_probability(batch, care):
    return model(batch, care).softmax(1)[:, 1].detach()


figure, panels = plt.subplots(1, 3, figsize=(8.5, 3.5), sharey=True, layout="constrained")
for panel, care in zip(panels, ("ignore the lengths", "mask the mean", "clear, then mask")):
    alone = torch.cat([head_end_probability(ct_collate([slab]), care) for slab in coarse_slabs])
    for pad_value, marker in ((-1024.0, "o"), (0.0, "x")):
        together = head_end_probability(ct_collate(coarse_slabs, pad_value), care)
        change = (together - alone).abs().max()
        print(f"{care:19} pad value {pad_value:5.0f}: largest change {change:.4f}")
        panel.scatter(alone, together, s=18, marker=marker, label=f"pad value {pad_value:.0f}")
    panel.axline((0, 0), slope=1, color="silver", zorder=0)
    panel.set(title=care, xlabel="alone")
panels[0].set(ylabel="in one batch with the others")
panels[2].legend(loc="upper left")
figure.suptitle("Probability of label 1: one mark for each slab")
show(
    figure,
    alt="Three scatter plots of each slab's result alone against its result in a batch. With "
    "the lengths ignored, both pad values leave the diagonal. In the other two plots the "
    "marks are on it.",
)

# %% [markdown]
# Without the lengths, **neither pad value is harmless**, not even this file's own background.
#
# Masking the mean is not always enough. The error is too small to see in the picture, but the
# printed changes show it. At a slab's last real slice, the convolution also reads the next slice.
# When the slab is alone, the convolution uses zeros there. In a batch, it reads your padding. Set
# the padding to 0 first, and the two results agree for any pad value.
#
# ## Audio: time comes last
#
# A recording is a **waveform** `[C, T]`: `C` channels (one for mono, two for stereo) of `T` steps
# in time. The **sample rate** is the number of steps in a second. Our recordings are spoken
# messages from a telephone system.

# %%
recordings = data.recordings()
for recording in recordings[:3]:
    print(
        list(recording["waveform"].shape),
        f"at {recording['sample_rate']} steps a second:",
        recording["text"],
    )

with fails():
    pad_sequence([recording["waveform"] for recording in recordings[:3]], batch_first=True)

# %% [markdown]
# `pad_sequence` pads the first dimension, but here it is the last one that varies. `F.pad` can pad
# any dimension. It takes the amounts to add in pairs, `(before, after)`. A single pair applies to
# the last dimension.

# %%
print(F.pad(torch.tensor([[1, 2], [3, 4]]), (0, 3)))

# %% [markdown]
# In audio, 0 is silence, so it is the natural pad value. A batch can also be wrong when its shapes
# are right. If one recording has twice the sample rate of the others, a model hears it at half
# speed. The collate function sees all the samples together, so it is a good place to raise an
# error.
#
# ### Exercise 2: `audio_collate` (2 points, about 10 minutes)
#
# Write `audio_collate(batch)`, which pads waveforms along time, their last dimension.
#
# For example, waveforms of shapes `[1, 3]` and `[1, 1]` give `"waveforms"` of shape `[2, 1, 3]`,
# and `"lengths"` `[3, 1]`.
#
# - **Takes** a list of `B` samples
#   `{"waveform": float32 [C, T_i], "label": int, "text": str, "sample_rate": int}`. `C` is the same
#   for all.
# - **Returns** a dict with exactly the keys in the table, and the samples in their given order. `T`
#   is the longest `T_i`. Waveforms and labels arrive exactly as they were.
# - **Raises** `ValueError` if the sample rates are not all equal. Any one rate is fine.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# | Key | Type | Shape | Holds |
# |---|---|---|---|
# | `"waveforms"` | `float32` | `[B, C, T]` | each waveform, then zeros to the end |
# | `"lengths"` | `int64` | `[B]` | the `T_i` |
# | `"labels"` | `int64` | `[B]` | the labels |
# | `"texts"` | list (or tuple) | `B` strings | the texts |
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` and `C` are at least 1. `T_i` may be 0, and `T` is 0 if all the waveforms are empty.
# - A recording may end in real silence.
#
# </details>

# %% answer="audio_collate"
def audio_collate(batch: list[dict]) -> dict:
    """Return {"waveforms": [B, C, T], "lengths": [B], "labels": [B], "texts": B strings}."""
    ### BEGIN SOLUTION
    rates = {sample["sample_rate"] for sample in batch}
    if len(rates) > 1:
        raise ValueError(f"One batch cannot hold the sample rates {sorted(rates)}. Resample first.")
    lengths = [sample["waveform"].shape[-1] for sample in batch]
    longest = max(lengths)
    padded = [
        F.pad(sample["waveform"], (0, longest - length)) for sample, length in zip(batch, lengths)
    ]
    return {
        "waveforms": torch.stack(padded),
        "lengths": torch.tensor(lengths),
        "labels": torch.tensor([sample["label"] for sample in batch]),
        "texts": [sample["text"] for sample in batch],
    }
    ### END SOLUTION


# %% example="audio_collate"
expect(
    audio_collate(
        [
            {
                "waveform": torch.tensor([[0.5, -0.25, 0.0]]),
                "label": 2,
                "text": "six",
                "sample_rate": 8000,
            },
            {"waveform": torch.tensor([[0.75]]), "label": 1, "text": "a", "sample_rate": 8000},
        ]
    ),
    {
        "waveforms": torch.tensor([[[0.5, -0.25, 0.0]], [[0.75, 0.0, 0.0]]]),
        "lengths": torch.tensor([3, 1]),
        "labels": torch.tensor([2, 1]),
        "texts": ["six", "a"],
    },
)

# %%
# %%needs audio_collate
show(
    next(iter(DataLoader(recordings, batch_size=4, collate_fn=audio_collate))),
    names=data.RECORDING_CLASSES,
)

# %% [markdown]
# ## Lengths must follow the data
#
# Few models read audio step by step. They first cut it into **frames**. Each frame is a window of
# `window` steps, and a new one starts every `hop` steps. A convolution with a stride does this, and
# so does a spectrogram. `unfold` shows us the frames.

# %%
print(torch.arange(11).unfold(0, size=4, step=3))

# %% [markdown]
# The last step did not complete another window, so it was left out. There are fewer frames than
# steps, so your lengths are now wrong. To mask the frames, you need to know how many each recording
# would have alone.
#
# ### Exercise 3: `frame_counts` (2 points, about 8 minutes)
#
# Write `frame_counts(lengths, window, hop)`, which turns lengths in steps into lengths in frames.
#
# For example, with `window=4` and `hop=3`, the lengths `[11, 4, 3]` give `[3, 1, 0]`.
#
# - **Takes** `lengths`, an `int64` tensor `[B]`, and two integers that are at least 1.
# - **Returns** an `int64` tensor `[B]`. For each length, it holds the exact number of whole windows
#   that fit. A window is `window` steps long, and windows start at steps 0, `hop`, `2 * hop` and so
#   on. If no window fits, the count is 0.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` is at least 1. A length may be 0, or as long as hours of audio.
# - `hop` may be larger than `window`.
#
# </details>

# %% answer="frame_counts"
def frame_counts(lengths: Tensor, window: int, hop: int) -> Tensor:
    """Return int64 [B]: how many whole windows fit in each length."""
    ### BEGIN SOLUTION
    return ((lengths - window) // hop + 1).clamp(min=0)
    ### END SOLUTION


# %% example="frame_counts"
expect(frame_counts(torch.tensor([11, 4, 3]), window=4, hop=3), torch.tensor([3, 1, 0]))

# %% [markdown]
# Many speech models are given the **log energy** of each frame, a measure of its loudness. Here is its
# mean over each recording, worked out in three ways.

# %%
# %%needs audio_collate frame_counts
def log_energy(waveforms):
    return (
        waveforms[:, 0].unfold(1, size=200, step=80).square().mean(2) + 1e-10
    ).log()  # [B, frames]


audio = audio_collate(recordings)
energy = log_energy(audio["waveforms"])
frames = frame_counts(audio["lengths"], window=200, hop=80)
real_frames = torch.arange(energy.shape[1]) < frames[:, None]
duration = audio["lengths"] / recordings[0]["sample_rate"]

figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
each_alone = torch.stack(
    [log_energy(recording["waveform"][None]).mean() for recording in recordings]
)
axes.scatter(duration, each_alone, s=45, facecolors="none", edgecolors="grey", label="alone")
for name, means, marker in (
    ("in the batch, with your frame counts", (energy * real_frames).sum(1) / frames, "."),
    ("in the batch, over all frames", energy.mean(1), "x"),
):
    print(f"{name:37} largest change {(means - each_alone).abs().max():.3f}")
    axes.scatter(duration, means, s=18, marker=marker, label=name)
axes.set(xlabel="duration (seconds)", ylabel="mean log energy")
axes.legend(loc="lower right")
show(
    figure,
    alt="Mean log energy against duration. With frame counts, each recording matches its value "
    "alone. Over all frames, short recordings are far too low.",
)

# %% [markdown]
# Silence looked like a harmless pad value, but after a logarithm it is an extreme value. Without
# your counts, this "loudness" mostly measures how short a recording is.
#
# ## Padding every dimension
#
# Sometimes every dimension varies, as when you crop a box around each organ in a scan. `F.pad`
# takes a pair of amounts for each dimension that you want to pad. Which dimension gets which pair?

# %%
predict("pad-amounts-order", [3, 4])

# %% [markdown]
# There is another way, which needs no amounts: make a tensor of padding, and copy each sample into its
# corner. When you do not know the number of dimensions in advance, build the index as a tuple. `slice(0, 2)`
# is what Python makes of `0:2`.

# %%
grid = torch.arange(12).reshape(3, 4)
print(grid[0:2, 0:3])
print(grid[(slice(0, 2), slice(0, 3))])

# %% [markdown]
# ### Exercise 4: `pad_nd` (3 points, about 12 minutes)
#
# Write `pad_nd(tensors, pad_value=0)`, which pads tensors in every dimension, and returns a mask
# too.
#
# For example, tensors of shapes `[1, 3]` and `[2, 1]` give a `padded` and a `mask` of shape
# `[2, 2, 3]`.
#
# - **Takes** a list of `B` tensors of one dtype. All have the same number of dimensions, which is
#   one or more. Their sizes may differ in any dimension.
# - **Returns** `(padded, mask)`. `padded` has the tensors' dtype. Its shape is `B`, and then the
#   greatest size in each dimension. `padded[i]` holds tensor `i` at the start of every dimension,
#   and `pad_value` everywhere else. `mask` is a `bool` tensor of the same shape, and is `True` on
#   real data.
# - **No side effects:** do not mutate the inputs, keep nothing between calls, and never change a
#   result that you have already returned.
#
# <details><summary>Rare cases, which are also checked</summary>
#
# - `B` may be 1, but not 0. Any size may be 0.
# - The dtype may be any dtype. `pad_value` fits it, and may also occur in the data.
# - Values arrive exactly as they were, even integers as large as `2**53 - 1`, which `float32` would
#   round.
#
# </details>

# %% answer="pad_nd"
def pad_nd(tensors: list[Tensor], pad_value: float = 0) -> tuple[Tensor, Tensor]:
    """Return (padded, mask), both [B, *greatest sizes]. The mask is True on real data."""
    ### BEGIN SOLUTION
    greatest = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors))]
    padded = tensors[0].new_full((len(tensors), *greatest), pad_value)
    mask = torch.zeros_like(padded, dtype=torch.bool)
    for i, tensor in enumerate(tensors):
        corner = (i, *(slice(0, size) for size in tensor.shape))
        padded[corner] = tensor
        mask[corner] = True
    return padded, mask
    ### END SOLUTION


# %% example="pad_nd"
expect(
    pad_nd([torch.tensor([[1, 0, 3]]), torch.tensor([[4], [5]])]),
    (
        torch.tensor([[[1, 0, 3], [0, 0, 0]], [[4, 0, 0], [5, 0, 0]]]),
        torch.tensor([[[True, True, True], [False, False, False]],
                      [[True, False, False], [True, False, False]]]),
    ),
)

# %% [markdown]
# Here are three boxes from the scan: a tall one, a wide one and a thick one. The picture looks through
# each from front to back, so it can show the padding on only two of the three dimensions.

# %%
# %%needs pad_nd
crops = [
    torch.from_numpy(crop)
    for crop in (
        scan[90:230, 45:85, 40:90],
        scan[20:80, 40:80, 10:120],
        scan[130:200, 15:115, 35:95],
    )
]
padded_crops, crop_mask = pad_nd(crops)

figure, panels = plt.subplots(1, 3, figsize=(7, 3.3), layout="constrained")
for panel, crop, volume, real in zip(panels, crops, padded_crops, crop_mask):
    panel.patch.set(hatch="//", edgecolor="silver")
    panel.imshow(
        np.ma.masked_array(volume.amax(1).numpy(), ~real.any(1).numpy()),
        cmap="gray",
        vmin=0,
        vmax=2000,
    )
    panel.set(
        title=f"{list(crop.shape)}\n{1 - real.float().mean():.0%} padding", xticks=[], yticks=[]
    )
figure.suptitle(f"Padded to {list(padded_crops.shape)}")
show(
    figure,
    alt="Three crops of the scan, padded to one shape. Striped padding fills much of each.",
)

# %% [markdown]
# The waste multiplies: a sample that fills half of each of three dimensions fills only an eighth of
# its box. That is why volumes are often cropped or resampled to one size instead.
#
# ## In your own words
#
# A colleague adds a step that **standardises** each volume: it subtracts the volume's mean, and divides
# by its standard deviation. They do it in the model, on the padded batch. "The padding is only air,"
# they say, "and my pooling is masked." The cell below follows the brightest voxel of one slab through
# their step. What has gone wrong? Would another pad value fix it, and what would you do?

# %%
one_slab = torch.from_numpy(coarse_slabs[0]["image"]).float()
for pad_value in (-1024.0, 0.0):
    for extra in (0, 20, 100):
        volume = torch.cat([one_slab, torch.full((extra, *one_slab.shape[1:]), pad_value)])
        brightest = (one_slab.max() - volume.mean()) / volume.std()
        print(f"{extra:3} slices of {pad_value:5.0f}: the brightest voxel becomes {brightest:.1f}")

# %% [markdown] question=true
# ### BEGIN SOLUTION
# **Model answer.** The mean and the standard deviation are taken over the padding too, so every real
# voxel is shifted and scaled by an amount that depends on the deepest volume in the batch. Masking the
# pooling comes too late, since the real voxels have already changed. No fixed pad value fixes it: even
# this file's background, 0, changes both statistics. They should standardise each volume before it is
# padded, in the dataset, or take the statistics over its real slices only, or use fixed constants.
#
# **Rubric.** One part each:
# - says that the padding enters the statistics, so real voxels depend on the rest of the batch;
# - says that another pad value does not fix it;
# - proposes standardising before padding, masked statistics, or fixed constants.
# ### END SOLUTION

# %% [markdown]
# ## Recap
#
# - **A pad value has a meaning.** In Hounsfield units 0 is water, not air. Look at your own data's
#   scale, and always keep the lengths.
# - **Convert to the batch's dtype first**, and then pad.
# - **Dynamic padding lowers the mean memory**, by an amount that depends on the data. It does not
#   lower the peak.
# - **`F.pad` starts from the last dimension.**
# - **Update the lengths** after any step that shortens a dimension.
#
# One more to think about: our model had one convolution. With two in a row, is it enough to clear the
# padding once, at the start?
#
# ## In the libraries
#
# - [`F.pad`](https://docs.pytorch.org/docs/stable/generated/torch.nn.functional.pad.html) pads any
#   dimensions. It can also pad by reflecting or repeating the edge.
# - [`Tensor.unfold`](https://docs.pytorch.org/docs/stable/generated/torch.Tensor.unfold.html) cuts
#   a signal into frames. The page for
#   [`Conv1d`](https://docs.pytorch.org/docs/stable/generated/torch.nn.Conv1d.html) gives the
#   formula for a convolution's output length.
# - In [`torch.nested`](https://docs.pytorch.org/docs/stable/nested.html), `to_padded_tensor` pads a
#   nested tensor to one shape.
#
# **Next:** [07 · Graphs](07_graphs.ipynb), where there is a way to batch with no padding at all.
