"""What is wrong: how the output of one call stands to the expected one, in a sentence."""

from collatelab.core.values.plain import Raised
from collatelab.core.values.symptoms import symptom
from collatelab.core.values.text import clip
from collatelab.judge.outcomes import Outcome
from collatelab.judge.relations import compared

_LONGEST = 400


def symptom_of(outcome: Outcome, name: str) -> str | None:
    """None if there is only a differing value to show, or an error, which its line tells best."""
    case, fault = outcome.case, outcome.faults[name]
    if isinstance(fault.got, Raised) and not isinstance(fault.want, Raised):
        return None
    if case.group.properties and not case.call.raises:
        return clip(fault.reason, 600)
    relations, pairs = compared(case, case.expected, outcome.seen.output, name)
    sentences = [relation.sentence for relation in relations[:1]]
    if pairs:
        sentences.append(symptom(pairs[0]))
    return clip(" ".join(filter(None, sentences)), _LONGEST) or None
