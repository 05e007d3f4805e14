"""All the checks of a collate, on the user's samples and on awkward ones derived from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from collatelab.learn.auditing import (
    abreast,
    casts,
    closing,
    contents,
    crashes,
    derived,
    forms,
    graphs,
    joins,
    labels,
    marking,
    masked_lm,
    masks,
    mixing,
    notes,
    omissions,
    order,
    padding,
    partners,
    side_effects,
    sizes,
)
from collatelab.learn.auditing.calls import Caller
from collatelab.learn.auditing.findings import (
    FIX_FIRST,
    Checked,
    Finding,
    Outcome,
    Unchecked,
    listed,
)
from collatelab.learn.auditing.lines import line_of, line_that_makes
from collatelab.learn.auditing.samples import Batch, Samples
from collatelab.learn.auditing.source import Source
from collatelab.learn.auditing.time_limit import Hung
from collatelab.learn.auditing.trace import Trace
from collatelab.learn.auditing.trees import spell
from collatelab.runtime.state import uninitialised_memory_filled

# Each holds a sample in a batch against the same sample alone, or one output against another.
_OF_VALUES = (
    contents.sample_contents,
    order.order_of_fields,
    order.rows_for_everyone,
    omissions.lost_keys,
    casts.lossy_casts,
    casts.ids_made_float,
    casts.widened_or_unfit,
    masks.masks_and_lengths,
    sizes.sizes_described,
    graphs.edge_offsets,
    joins.joined_outputs,
    labels.labels_beside_tokens,
    abreast.fields_abreast,
    forms.form_of_outputs,
    padding.padding_of_rows,
    partners.parted_by_the_collate,
    closing.closing_token_cut,
)
# Each follows marked values through the collate, and so works on a random one too.
_OF_MARKS = (mixing.mixed_labels, masked_lm.masked_tokens, marking.followed_fields)
_LARGE_SAMPLES = 3


def examine_collate(
    source: Source, samples: Samples, failing: Sequence[Batch], are_fresh: bool
) -> Iterator[Outcome]:
    yield from side_effects.pickling(source)
    if small := derived.miniatures(samples):
        # Large samples are slow to examine, so they are used only to confirm a failure.
        outcomes = list(_examine(Caller(source, small), failing, are_fresh))
        failures = [each for each in outcomes if isinstance(each, Finding) and each.failure]
        is_blind = any(getattr(each, "kind", "") == "values-unchecked" for each in outcomes)
        if not failures and not failing and not is_blind:
            yield from (each for each in outcomes if getattr(each, "kind", "") != "truncation")
            yield Checked(
                "the samples are large, so values were followed in smaller copies of them"
            )
            return
        named = [samples.indices.index(index) for each in failures[:1] for index in each.indices]
        blamed = failing[0] if failing else named
        kept = list(dict.fromkeys([*blamed, *samples.varied()]))[: max(len(blamed), _LARGE_SAMPLES)]
        samples, failing = samples.only(kept), [tuple(range(len(blamed)))] if failing else []
        source.snapshot.restore()
    yield from _examine(Caller(source, samples), failing, are_fresh)


def _examine(caller: Caller, failing: Sequence[Batch], are_fresh: bool) -> Iterator[Outcome]:
    with uninitialised_memory_filled():
        chosen = caller.samples.varied()
        # This comes first, because a collate that remembers its longest batch has not yet seen one.
        state = list(side_effects.carried_state(caller, chosen))
        found = [*state, *crashes.crashes(caller, chosen, failing)]
        trace = Trace(caller, chosen)
        found += [*side_effects.changed_inputs(trace, are_fresh), *side_effects.reseeding(trace)]
        if not state and not any(finding.kind == "crash" for finding in found):
            found += crashes.crashes_by_chance(trace)
        yield from found
        yield Checked(f"the collate's side effects, on {len(chosen)} samples")
        if state:
            yield Unchecked("values", "results that depend on earlier calls cannot be compared")
            return
        # Unwritten cells would be taken for wrong values by every other check.
        faults = list(side_effects.uninitialised_memory(trace))
        for check in () if faults else (*_OF_VALUES, *_OF_MARKS):
            # The first check to fault an output says most about it.
            faulted = {each.field for each in faults if each.failure and each.field}
            faults += (each for each in check(trace) if each.field not in faulted)
        yield from (_with_line(caller, finding) for finding in faults)
        yield from notes.notes(trace)
        yield from _coverage(trace)
        if any(map(caller.source.counts, (*found, *faults))):
            yield Unchecked("derived samples", FIX_FIRST)
        else:
            yield from _latent(trace)


def _with_line(caller: Caller, finding: Finding) -> Finding:
    if not (finding.failure and finding.indices and finding.field) or finding.line:
        return finding
    batch = tuple(map(caller.samples.indices.index, finding.indices))
    return replace(finding, line=line_that_makes(caller, batch, finding.field))


def _coverage(trace: Trace) -> Iterator[Outcome]:
    compared = [
        path
        for path in trace.paths
        if path in trace.carried
        or ((path in trace.axes or path in trace.joined) and trace.informative(path))
    ]
    if names := [spell("batch", path) for path in (*compared, *sorted(trace.verified, key=str))]:
        yield Checked(f"the values of {listed(names, 8)}")
    if followed := sorted(spell("batch", path) for path in trace.followed & trace.varying):
        yield Checked(f"whether each row of {listed(followed)} comes from the right sample")
    if unverified := sorted(spell("batch", path) for path in trace.varying - trace.verified):
        yield Unchecked(f"the values of {listed(unverified)}", "they are random, in no known way")
    if trace.batches and all(len(batch) == 1 for batch in trace.batches):
        yield Unchecked("padding, and the order of fields", "no batch has more than one sample")
    if not names and not followed:
        if not any(trace.fields):
            why = "The samples hold no number or text that can be read"
        elif not trace.solo:
            raises = all(trace.caller((p,)).error for p in trace.caller.samples.varied())
            what = "raises" if raises else "is empty, or is an object such as a bare zip"
            why = f"A batch of one {what}"
        else:
            why = "No output could be traced to its sample"
        yield Finding("values-unchecked", f"{why}, so no value was checked.")
        yield Unchecked("values", why[0].lower() + why[1:])


def _faults_of_a_case(caller: Caller) -> list[Finding]:
    everyone = list(range(len(caller.samples.values)))
    whole = tuple(everyone)
    found = list(crashes.crashes(caller, everyone, [whole] if caller(whole).error else []))
    if any(finding.failure for finding in found):
        return found
    trace = Trace(caller, everyone)
    return [finding for check in _OF_VALUES for finding in check(trace)]


def _latent(trace: Trace) -> Iterator[Outcome]:
    tried, kinds = [], set()
    for case, samples in derived.awkward_cases(trace):
        tried.append(case)
        caller = Caller(trace.caller.source, samples)
        try:
            found = _faults_of_a_case(caller)
        except Hung as hung:
            message = f"On a case derived from your data ({case}): {hung.step}"
            yield Finding("hang", message, level="latent", line=line_of(hung))
            break
        for finding in found:
            if finding.failure and finding.kind not in kinds:
                kinds.add(finding.kind)
                message = f"On a case derived from your data ({case}): {finding.message}"
                yield replace(_with_line(caller, finding), message=message, level="latent")
    if tried:
        yield Checked(f"derived samples: {'; '.join(tried)}")
    else:
        yield Unchecked("derived samples", "no variable-length field could be cut or edited safely")
