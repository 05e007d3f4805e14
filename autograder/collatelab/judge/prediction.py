"""What an answer would give if it made these mistakes and no other."""

from collections.abc import Sequence

from collatelab.core.values.plain import Plain, Raised, freeze, thaw
from collatelab.course.mistakes import Edit, Mistake, Named
from collatelab.judge.cases import Case
from collatelab.judge.faults import WHOLE, split
from collatelab.runtime.errors import attempt
from collatelab.runtime.state import undisturbed, uninitialised_memory_filled


def predicted(case: Case, mistakes: Sequence[Mistake]) -> Plain:
    """Any number of edits, made on top of at most one whole answer."""
    answer = next((m.answer for m in mistakes if not m.edit), None)
    edits = sorted((m.edit for m in mistakes if m.edit), key=lambda edit: edit.stage)
    if not edits:
        return case.output_of(answer) if answer else case.expected

    def work_out() -> Plain:
        changes: Named = {}
        for edit in edits:
            # A group with a probe of its own may lack the argument.
            if edit.arguments and isinstance(new := attempt(edit.arguments, case.arguments), dict):
                changes |= {name: new[name] for name in new.keys() & case.arguments.keys()}
        changed = case.with_arguments(changes) if changes else case
        output = changed.output_of(answer or case.exercise.reference)
        with undisturbed(), uninitialised_memory_filled():
            for edit in edits:
                output = _edited(case, output, edit, changed.arguments)
        return output

    return case.remembered((answer, *edits), work_out)


def _edited(case: Case, output: Plain, edit: Edit, arguments: Named) -> Plain:
    if not edit.fields or isinstance(output, Raised) or case.call.raises:
        return output
    fields = None if case.group.properties and not case.exercise.fields else split(case, output)
    if fields is None and case.group.properties and isinstance(output, dict):
        fields = output
    try:
        changes = freeze(edit.fields(thaw(fields or {WHOLE: output}), arguments))
    except Exception:  # it is about fields that this group's probe does not give
        return output
    if not fields:
        return changes.get(WHOLE, output)
    return fields | changes if isinstance(output, dict) else tuple((fields | changes).values())
