"""One failure, as a call to paste and the two values side by side."""

from collatelab.core.result import Evidence
from collatelab.core.values.excerpt import excerpt, excerpts
from collatelab.core.values.plain import Raised
from collatelab.core.values.text import clip
from collatelab.judge.cases import Case
from collatelab.judge.outcomes import Outcome

LONGEST_CALL = 4000


def call_text(case: Case) -> str:
    return clip(case.paste, LONGEST_CALL)


def evidence_of(outcome: Outcome, field: str) -> Evidence:
    case, fault = outcome.case, outcome.faults[field]
    call, printed = call_text(case), outcome.seen.printed
    if isinstance(fault.got, Raised):
        # Inside a probe, the place says which step raised.
        step = "" if fault.got is outcome.seen.output else f"{fault.place} {fault.reason}."
        traceback = fault.got.traceback
        return Evidence(call, "" if case.group.properties else step, (), traceback, printed)
    if case.group.properties and not case.call.raises:
        return Evidence(call, clip(fault.reason, 600), (excerpt("yours", fault.got),), "", printed)
    sentence = clip(f"{fault.place} {fault.reason}.", 600)
    return Evidence(call, sentence, excerpts(fault, case.exercise.tolerance), "", printed)
