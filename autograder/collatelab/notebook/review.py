"""Why a person should look at an answer that failed: it may pass on the student's own machine."""

import re
from collections.abc import Sequence

from collatelab.core.result import ExerciseResult
from collatelab.core.values.plain import Raised
from collatelab.core.values.text import clip
from collatelab.notebook.grounds import Ground, Grounds, named_file
from collatelab.runtime.other_machine import mentions_gpu

_MODULE = re.compile(r"No module named '([\w.]{1,80})'")
_MOST_REASONS = 3


def reasons_to_review(
    result: ExerciseResult, grounds: Grounds, errors: Sequence[Raised]
) -> list[str]:
    """`errors` are those that the answer's calls raised."""
    own = grounds.of(result.id)
    if result.status in ("error", "missing"):  # the name that it lacks may have come from these
        own += grounds.unseen
    found = []
    for each in own:
        reason = each.error and _of_error(each.error, own, grounds, each)
        is_anothers = each.cell.answers and result.id not in each.cell.answers
        if reason and is_anothers and not reason.startswith("rests"):
            reason = f"may rest on cell {each.cell.number}, which {reason}"
        found.append(reason)
    found += [_of_error(error, own, grounds, None) for error in errors]
    if any(each.effect.captures_output for each in own):
        found.append("uses what a `!command` prints, and commands are not run here")
    cells = sorted({g.cell.number for g in own if _defines(g, result.id)})
    if len(cells) > 1:
        found.append(f"fails as cell {cells[-1]} defines it, and cell {cells[-2]} has another")
    reasons = list(dict.fromkeys(filter(None, found)))[:_MOST_REASONS]
    return [f"The answer to {result.id} {reason}." for reason in reasons]


def _defines(ground: Ground, answer: str) -> bool:
    effect = ground.effect
    return effect.is_definition and answer in effect.binds and answer in ground.cell.answers


def _of_error(error: Raised, own: list[Ground], grounds: Grounds, source: Ground | None) -> str:
    if "ModuleNotFoundError" in error.types and (module := _MODULE.match(error.message)):
        if (package := module[1].partition(".")[0]) not in grounds.packages:
            return f"imports {package}, which is not installed here and was not handed in"
        return ""
    if path := named_file(error, own):
        return f"opens {clip(path, 120)}, which was not handed in"
    if mentions_gpu(error.message) and any(ground.effect.uses_gpu for ground in own):
        return "uses a GPU, and there is none here"
    if source and "NoKeyboard" in error.types:
        return "uses a value from input(), and nobody is here to type it"
    if source and ("OSError" in error.types or "%run" in _as_typed(source)):
        return f"rests on cell {source.cell.number}, which raised {clip(str(error), 120)}"
    return ""


def _as_typed(ground: Ground) -> str:
    return ground.effect.text.replace("get_ipython().run_line_magic('", "%")
