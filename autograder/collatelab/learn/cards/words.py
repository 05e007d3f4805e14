"""The sentences that every view of a result shares."""

from collatelab.core.result import CodeLine, ExerciseResult

_STATUS = {
    "passed": "passed",
    "failed": "not right yet",
    "error": "raised an error",
    "timeout": "ran out of time",
    "crashed": "crashed",
    "missing": "not attempted yet",
}

_BANDS = {
    "slip": "You have the point of this exercise, so you keep 60 to 90%.",
    "misses": "This misses the point on ordinary data, so it earns at most 40%.",
    "no-work": "Nothing of the point works yet, so it earns at most 15%.",
    "zero": "Nothing of the point works yet, so it earns nothing so far.",
}


def points(value: float | None) -> str:
    return "" if value is None else f"{value:g}"


def headline(result: ExerciseResult) -> str:
    score = f"{points(result.score)} of {points(result.max_score)} points"
    return f"{result.id}: {_STATUS[result.status]} ({score})"


def diagnosis(result: ExerciseResult) -> list[tuple[str, str]]:
    """What is wrong, the costliest fault first, as paragraphs with a label or none."""
    named = [
        (
            f"{'Another convention' if each.is_convention else 'Mistake'}: {each.name}",
            each.explanation,
        )
        for each in result.explanations
    ]
    evidence = result.evidence
    is_repeat = (
        bool(evidence.difference or evidence.traceback) or result.message == "Not attempted yet."
    )
    if result.is_lead_named and named:
        return named
    lead = result.symptom or ("" if is_repeat else result.message)
    if lead and not evidence.traceback and lead != evidence.difference:
        return [("", lead), *named]
    return [("", result.message if named else ""), *named]


def symptom_of_named(result: ExerciseResult) -> str:
    """It follows the call, unless something else on the card says it."""
    said = " ".join([*(text for _, text in diagnosis(result)), result.evidence.difference])
    # Where no cell is marked, the difference is of form, and is stated as it is.
    has_marks = any(excerpt.marked for excerpt in result.evidence.excerpts)
    return result.symptom if result.symptom and has_marks and result.symptom not in said else ""


def when(result: ExerciseResult) -> str:
    return (result.condition or "") + (" This passes:" if result.passing_call else "")


def where(result: ExerciseResult) -> str:
    return f"Line {result.line.number} {result.line.remark}:" if result.line else ""


def bare(line: CodeLine) -> CodeLine:
    return CodeLine(line.number, line.text)


def band(result: ExerciseResult) -> str:
    if result.band == "slip" and any(c.is_point and c.state != "kept" for c in result.clauses):
        return "You have the main idea, though not as the contract asks, so you keep 60 to 90%."
    return _BANDS[result.band] if result.band else ""


def clause_lines(result: ExerciseResult) -> list[tuple[str, str]]:
    """The point and whatever cost points, each after its state."""
    return [
        (clause.state, ("The point: " if clause.is_point else "") + clause.words)
        for clause in result.clauses
        if clause.state == "broken" or (clause.is_point and clause.state == "kept")
    ]


def group_lines(result: ExerciseResult) -> list[tuple[str, str]]:
    """Each group of cases, with what is right and wrong in it."""
    if result.passed or result.clauses:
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
