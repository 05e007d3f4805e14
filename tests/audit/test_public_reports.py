"""Faults restated from public reports: those found stay found, and no sound twin is accused."""

import pytest

from collatelab import audit
from support.reported import SETS
from support.slow import full_except

FAULTS = {name: fault for faults in SETS.values() for name, fault in faults.items()}
# This twin's len is mended, but its ranks still have 7 batches and 6.
STILL_UNEVEN = "shard_length_counts_missing_batch"
FOUND = {
    "labels-miss-fixed-width": "fields-misaligned",
    "loss-mask-on-other-side": "fields-misaligned",
    "spare-drawn-past-end": "crash",
    "cursor-survives-early-exit": "epoch-exhausted",
    "permutation-not-inverted": "getitems-differs",
    "epoch-counted-in-workers": "same-order",
    "mixup-edits-partner-boxes": "stored-data-changed",
    "whole-surface-stacked": "crash",
    "labels-padded-in-place": "inputs-changed",
    "batch-is-first-graph": "inputs-changed",
    "label-lists-transposed": "list-transposed",
    "only-first-sample-used": "sample-lost",
    "mask-gathered-twice": "field-replaced",
    "first-mel-band-only": "values-lost",
    "boxes-numbered-after-filter": "wrong-offset",
    "stored-sample-transformed": "stored-data-changed",
    "image-flipped-per-box": "augmented-apart",
    "identity-twice-in-batch": "bad-batch",
    "wrapper-narrows-shared-sampler": "never-drawn",
    "validation-sampler-for-training": "never-drawn",
    "tensor-indices": "unreadable-sample",
    "each-worker-shuffles-everything": "stream-duplicated",
    "idle-worker-judged-on-all-shards": "worker-crash",
    "records-read-by-every-worker": "stream-duplicated",
    "resume-position-kept": "epoch-exhausted",
    "same-shards-every-epoch": "never-drawn",
    "final_eos_label_ignored": "end-token-ignored",
    "position_ids_miss_extra_padding": "fields-misaligned",
    "nothing_is_maskable": "nothing-to-learn",
    "inner_eos_not_attended": "wrong-mask",
    "token_types_only_for_image_rows": "fields-misaligned",
    "truncation_removes_the_answer": "nothing-to-learn",
    "reverse_edges_offset_by_atoms": "wrong-offset",
    "batch_index_renumbered_for_optional_key": "wrong-offset",
    "labels_counted_from_one": "out-of-range",
    "utterance_shorter_than_segment": "unreadable-sample",
    "truncation_removes_response": "nothing-to-learn",
    "batches_sized_by_permuted_lengths": "bad-batch",
    "buckets_shuffled_only_once": "same-order",
    "shard_length_counts_missing_batch": "wrong-len",
    "batch_sampler_taken_for_sampler": "bad-batch",
    "every_worker_streams_every_file": "stream-duplicated",
    "set_epoch_misses_persistent_workers": "same-order",
    "decoder_inherited_across_fork": "worker-crash",
    "document_iterator_not_renewed": "epoch-exhausted",
    "unseeded_transform_skips_worker_seed": "augmentation-repeats",
    "worker_init_resets_torch_seed": "augmentation-repeats",
    "subset_smaller_than_worker_count": "worker-crash",
    "integer_array_padded_as_float": "ids-made-float",
    "ignore_id_wraps_in_uint8": "lossy-cast",
    "position_ids_cut_on_batch_axis": "fields-misaligned",
    "filenames_not_filtered_by_split": "fields-misaligned",
    "length_counts_record_keys": "wrong-length",
    "truncation_removes_separator": "values-lost",
    "resume_offset_kept_in_later_epochs": "wrong-resume",
    "skipped_graphs_not_counted": "drawn-twice",
    "reader_ignores_shuffle": "setting-ignored",
    "skip_spent_on_discarded_iterator": "differs-with-workers",
    "turns_sorted_separately": "fields-misaligned",
    "lengths_ignore_truncation": "wrong-length",
    "speaker_vectors_sorted_twice": "fields-misaligned",
    "node_types_taken_from_first_graph": "key-lost",
    "series_too_short_for_a_target": "nothing-to-learn",
    "positions_served_for_chosen_indices": "never-drawn",
    "remainder_counted_for_wrong_ranks": "wrong-len",
    "saved_position_runs_a_chunk_ahead": "wrong-resume",
    "workers_shuffle_own_batch_tables": "differs-with-workers",
    "worker_share_fixed_in_constructor": "stream-duplicated",
    "rank_offset_restarts_in_each_table": "never-drawn",
}


def kinds(make, severity):
    return {finding.kind for finding in audit(make()).findings if finding.severity == severity}


@pytest.mark.parametrize("name", full_except("tensor-indices", FOUND))
def test_a_fault_is_found(name):
    assert FOUND[name] in kinds(FAULTS[name][2], "failure")


@pytest.mark.parametrize(
    "name", full_except("whole-surface-stacked", [name for name in FAULTS if name != STILL_UNEVEN])
)
def test_a_mended_twin_has_no_failure(name):
    report = audit(FAULTS[name][3]())
    assert report.ok, report


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "kind"),
    [("short-batch-per-worker", "bad-batch"), ("drop-last-per-worker", "never-drawn")],
)
def test_each_workers_own_short_batch_is_a_note(name, kind):
    _, _, make_faulty, make_mended = FAULTS[name]
    assert kinds(make_faulty, "note") - kinds(make_mended, "note") == {kind}


def test_an_overwrite_that_changes_no_batch_is_latent():
    _, _, make_faulty, make_mended = FAULTS["transform_overwrites_stored_features"]
    assert kinds(make_faulty, "latent") - kinds(make_mended, "latent") == {"stored-data-changed"}


def test_a_twin_with_uneven_ranks_fails_for_that_alone():
    assert kinds(FAULTS[STILL_UNEVEN][3], "failure") == {"ranks-uneven"}


def test_a_key_that_some_samples_lack_is_blamed_whichever_sample_is_the_odd_one():
    report = audit(FAULTS["optional_key_read_from_every_row"][2]())
    blamed = [each.field for each in report.findings if each.kind == "crash"]
    assert blamed == ['sample["multi_modal_inputs"]']


def test_a_workers_error_is_named_once():
    report = audit(FAULTS["subset_smaller_than_worker_count"][2]())
    assert report.findings[0].message.endswith("raises IndexError: list index out of range.")


def test_samples_with_no_weight_are_noted():
    report = audit(FAULTS["log-weights-erase-a-class"][2]())
    assert "39 of the 40 samples have the weight 0" in str(report)


def test_molecules_that_share_their_bonds_are_not_taken_for_one_sample():
    assert "index-ignored" not in kinds(FAULTS["molecule-without-atoms"][2], "failure")


@pytest.mark.parametrize(
    "name",
    full_except(
        "positive_column_drawn_as_negative",
        ["positive_column_drawn_as_negative", "workers_shuffle_own_batch_tables"],
    ),
)
def test_one_choice_for_the_whole_dataset_is_not_called_a_cache(name):
    assert "augmentation-repeats" not in kinds(FAULTS[name][2], "failure")


def test_drop_last_is_not_blamed_for_more_than_a_batch():
    report = audit(FAULTS["sampler_built_on_tracklets"][2]())
    assert report.findings[0].kind == "never-drawn"
    assert "drop_last" not in report.findings[0].message
