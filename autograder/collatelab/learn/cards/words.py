"""The sentences that every view of a result shares."""

from collatelab.core.result import ExerciseResult

_STATUS = {
    "passed": "passed",
    "failed": "not right yet",
    "error": "raised an error",
    "timeout": "ran out of time",
    "crashed": "crashed",
    "missing": "not attempted yet",
}


def points(value: float | None) -> str:
    return "" if value is None else f"{value:g}"


def headline(result: ExerciseResult) -> str:
    score = f"{points(result.score)} of {points(result.max_score)} points"
    return f"{result.id}: {_STATUS[result.status]} ({score})"


def mistake_label(result: ExerciseResult) -> str:
    if result.mistake is None:
        return ""
    return f"{'Another convention' if result.is_convention else 'Mistake'}: {result.mistake}"


def summary(result: ExerciseResult) -> str:
    """The message, unless the headline or the evidence already says it."""
    evidence = result.evidence
    is_repeat = result.mistake is None and bool(evidence.difference or evidence.traceback)
    return "" if is_repeat or result.message == "Not attempted yet." else result.message


def group_lines(result: ExerciseResult) -> list[tuple[str, str]]:
    """Each group of cases, with what is right and wrong in it."""
    if result.passed:
        return []
    lines = []
    for group in result.groups:
        if group.right and group.wrong:
            verdict = f"wrong: {', '.join(group.wrong)}; right: {', '.join(group.right)}"
        elif not (group.right or group.wrong):
            verdict = "not run until the rest are right"
        else:
            verdict = "wrong" if group.wrong else "right"
        lines.append((group.name, verdict))
    return lines
