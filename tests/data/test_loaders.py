import re
import shutil
from collections import Counter

import numpy as np
import pytest
import torch

from collatelab import data
from collatelab.core import paths
from collatelab.core.errors import UserError


def test_glosses_are_balanced_distinct_and_shuffled():
    glosses = data.glosses()
    assert Counter(glosses.labels) == dict.fromkeys(range(6), 2000)
    assert len(set(glosses.texts)) == len(glosses.words) == len(glosses) == 12000
    for part in (glosses.labels[:300], glosses.labels[-300:]):
        assert min(part.count(label) for label in range(6)) > 30
    assert glosses.classes[glosses.labels[glosses.words.index("Passerina")]] == "animal"


def test_batches_of_32_glosses_are_61_percent_padding():
    lengths = torch.tensor([len(row) for row in data.glosses().tokens]).reshape(-1, 32)
    assert (lengths.min(), lengths.max()) == (1, 82)
    assert 1 - lengths.sum() / (32 * lengths.amax(1).sum()) == pytest.approx(0.61, abs=0.005)


def test_encode_and_decode():
    glosses = data.glosses()
    assert glosses.vocabulary[:3] == ["<pad>", "<unk>", "<end>"]
    assert [glosses.encode(text) for text in glosses.texts] == glosses.tokens
    ids = glosses.encode("A small, qqq bird <end>")
    assert glosses.decode(torch.tensor(ids)) == "a small <unk> bird <end>"
    with pytest.raises(IndexError, match="-100"):
        glosses.decode([-100])


def test_pronunciation_ids_spell_their_words():
    sounds = data.pronunciations()
    assert (len(sounds), len(sounds.src_vocabulary), len(sounds.trg_vocabulary)) == (12000, 29, 42)
    for word, phonemes, (src, trg) in zip(sounds.words, sounds.phonemes, sounds.pairs, strict=True):
        assert src.dtype == trg.dtype == torch.int64 and word and phonemes
        assert "".join(sounds.src_vocabulary[i] for i in src.tolist()) == word
        assert [sounds.trg_vocabulary[i] for i in trg.tolist()] == phonemes


def test_molecules_have_each_bond_both_ways():
    molecules = data.molecules()
    assert len(molecules) == 1282
    for molecule in molecules:
        x, edges = molecule["x"], molecule["edge_index"]
        assert (x.dtype, x.shape[1], edges.dtype) == (torch.float32, 12, torch.int64)
        assert edges.is_contiguous() and edges.max() < len(x)
        assert sorted(edges.T.tolist()) == sorted(edges.flip(0).T.tolist())


def test_pentane():
    pentane = next(m for m in data.molecules() if m["name"] == "n-pentane")
    assert pentane["y"] == -3.18
    assert pentane["x"].sum(0).tolist() == [5, *[0] * 9, 12, 0]
    assert pentane["edge_index"].tolist() == [[0, 1, 1, 2, 2, 3, 3, 4], [1, 0, 2, 1, 3, 2, 4, 3]]


def test_the_scan_has_the_documented_scale():
    scan = data.ct_scan()
    assert (scan.shape, scan.dtype) == ((256, 128, 128), np.int16)
    assert np.unique(scan).tolist() == [int(62.5 * step) for step in range(33)]
    assert round((scan == 0).mean(), 2) == 0.74


def test_slabs_are_cut_from_the_scan_and_labelled_by_place():
    scan = data.ct_scan()[:, ::4, ::4]
    slabs = data.ct_slabs(20, 50, 120, stride=4)
    for slab in slabs:
        image = slab["image"]
        start = next(z for z in range(256) if np.array_equal(scan[z : z + len(image)], image))
        assert 50 <= len(image) <= 120 and image.flags.c_contiguous
        assert slab["label"] == (start + len(image) / 2 > 128)
    assert {slab["label"] for slab in slabs} == {0, 1}
    depths = [[len(s["image"]) for s in data.ct_slabs(stride=8, seed=n)] for n in (0, 0, 1)]
    assert depths[0] == depths[1] != depths[2]


@pytest.mark.parametrize("bad", [{"max_depth": 300}, {"min_depth": 0}, {"stride": 0}])
def test_impossible_slabs_are_refused(bad):
    with pytest.raises(UserError, match=next(iter(bad))):
        data.ct_slabs(**bad)


def test_recordings():
    recordings = data.recordings()
    assert Counter(r["label"] for r in recordings) == dict.fromkeys(range(4), 24)
    for recording in recordings:
        wave = recording["waveform"]
        assert (wave.dtype, len(wave), recording["sample_rate"]) == (torch.float32, 1, 8000)
        assert 2000 < wave.shape[1] <= 32000 and 0.05 < wave.abs().max() <= 1


def test_photos():
    photos = data.photos()
    assert len({photo["image"].shape[1:] for photo in photos}) == 12
    assert Counter(len(photo["image"]) for photo in photos) == {1: 5, 3: 7}
    assert {len(photo["image"]) for photo in data.photos(rgb=True)} == {3}
    assert sum(photo["boxes"].shape == (0, 4) for photo in photos) == 5
    cat = next(photo for photo in photos if photo["name"] == "cat")
    assert (cat["boxes"].tolist(), cat["labels"].tolist()) == ([[0, 0, 400, 300]], [17])


def test_the_list_and_text_files():
    listing = data.image_list_file()
    assert b"\r\n\r\n" in listing.read_bytes()
    names = [line for line in listing.read_text(encoding="utf-8").splitlines() if line]
    assert len(names) == 12 and any(" " in name for name in names)
    assert all((listing.parent / name).is_file() for name in names)
    assert len(data.text_file().read_text(encoding="utf-8").splitlines()) == 500


@pytest.mark.parametrize(
    "first",
    [
        lambda: data.glosses().tokens[0],
        lambda: data.glosses().labels,
        lambda: data.pronunciations().pairs[0][0],
        lambda: data.molecules()[0]["x"][0],
        lambda: data.molecules()[0]["edge_index"][0],
        lambda: data.ct_scan()[0, 0],
        lambda: data.ct_slabs(1, 256, 256)[0]["image"][0, 0],
    ],
)
def test_changing_a_result_does_not_change_the_next(first):
    first()[0] = -7
    assert first()[0] != -7


@pytest.mark.parametrize("loader", data.FOLDERS)
def test_a_loader_needs_its_folders_and_no_others(loader, tmp_path, monkeypatch):
    shipped = paths.DATASETS
    monkeypatch.setattr(paths, "DATASETS", tmp_path)
    with pytest.raises(UserError, match=f"datasets/{data.FOLDERS[loader][0]}"):
        getattr(data, loader)()
    for folder in data.FOLDERS[loader]:
        shutil.copytree(shipped / folder, tmp_path / folder)
    assert getattr(data, loader)() is not None


def test_every_loader_is_mapped_documented_and_licensed():
    loaders = {name for name in data.__all__ if callable(getattr(data, name))}
    readme = (paths.DATASETS / "README.md").read_text(encoding="utf-8")
    assert loaders == {*data.FOLDERS, "tidy_coco"} == set(re.findall(r"^\| `(\w+)\(", readme, re.M))
    for folders in data.FOLDERS.values():
        assert all((paths.DATASETS / name / "LICENCE.txt").stat().st_size > 500 for name in folders)


def test_the_data_is_under_9_mb():
    assert sum(file.stat().st_size for file in paths.DATASETS.rglob("*") if file.is_file()) < 9e6
