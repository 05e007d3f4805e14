"""Whose each piece of work in a download is, or else whose it could be."""

from collections.abc import Sequence
from dataclasses import replace

from collatelab.classroom.lms.attempt import Attempt, Claim, Sender
from collatelab.classroom.lms.groups import Group, group_named
from collatelab.classroom.lms.plain import named_in
from collatelab.classroom.lms.student import Match, Student, is_ruled_out, match
from collatelab.grading.layout import top_level
from collatelab.notebook.submission.entry import Entry


def claims_of(
    senders: Sequence[Sender], roster: Sequence[Student], groups: Sequence[Group]
) -> list[Claim]:
    people = {
        (index, seat): person
        for index, sender in enumerate(senders)
        for seat, person in enumerate(sender.members or [sender.person])
        if not sender.anonymous_id
    }
    matches = match(roster, people)
    claims, taken = [], set[str]()
    for index, sender in enumerate(senders):
        attempt = _latest_attempt(sender) if sender.attempts else None
        claim = Claim(sender.key, sender.files or [sender.person.label], attempt)
        claim = replace(claim, title=sender.title, attachments=tuple(sender.attachments))
        if sender.anonymous_id:
            claim = replace(claim, owners=(sender.anonymous_id,), is_anonymous=True)
            claim = _addressed(claim, claim.owners)
        elif sender.members:
            found = [matches[index, seat] for seat in range(len(sender.members))]
            claim = _of_members(claim, sender, found, roster)
        else:
            claim = _of_one(claim, sender, matches[index, 0], roster, groups, taken)
        claims.append(claim)
    return claims


def stray_claim(entry: Entry, roster: Sequence[Student]) -> Claim:
    """A file whose name fits no pattern. It is nobody's if it names nobody and is not work."""
    name = entry.parts[-1].rpartition(".")[0] or entry.parts[-1]
    suspects = [s.id for s in named_in(name, roster)]
    suspects = suspects or list(match(roster, {0: Student("", name)})[0].candidates)
    if not suspects and top_level([entry.at(entry.parts[-1])]).works:
        suspects = [student.id for student in roster]
    cause = "Its name does not say whose it is."
    attempt = Attempt([entry.at(entry.parts[-1])])
    return Claim("", [entry.path], attempt, suspects=tuple(suspects), cause=cause)


def _of_one(
    claim: Claim,
    sender: Sender,
    found: Match,
    roster: Sequence[Student],
    groups: Sequence[Group],
    taken: set[str],
) -> Claim:
    if claim.attempt is None:
        # The worksheet lists them. It is a doubt only if it shows work that the download lacks.
        suspects = (
            (found.candidates or _not_ruled_out(sender.person, roster)) if sender.advice else ()
        )
        listed = {found.student: sender.upload_name} if found.student else {}
        return replace(claim, suspects=suspects, cause=sender.advice, upload_names=listed)

    candidates = tuple(sorted({*found.candidates, *sender.candidates}))
    named = group_named(sender.title, groups)
    if named and (not found.student or sender.may_be_group):
        claim = replace(claim, owners=named.members, group=named.name)
        if found.student and found.student not in named.members:
            cause = f"It is named for {named.name}, but {found.student} is not in that group."
            return replace(claim, owners=(), suspects=(*named.members, found.student), cause=cause)
        return _addressed(claim, named.members)
    if found.student and found.student not in taken:
        taken.add(found.student)
        if found.by_name and claim.attempt:
            claim.attempt.notes.append(f"Matched by name alone, as {sender.person.name}.")
        claim = replace(claim, owners=(found.student,), is_by_name=found.by_name)
        team = next((group for group in groups if found.student in group.members), None)
        if sender.may_be_group and team:
            return _addressed(claim, team.members)
        if sender.may_be_group:
            cause = (
                f"It is under {found.student}'s id but is named {sender.title!r}, so it may be a "
                "group's. If it is, list the members in the assignment's `groups` file."
            )
            claim = replace(claim, suspects=tuple(s.id for s in roster), cause=cause)
        return _addressed(claim, claim.owners)
    for group in groups:
        if len(candidates) > 1 and set(candidates) <= set(group.members):
            return replace(claim, owners=group.members, group=group.name)

    cause = f"{sender.person.label} is not on the roster."
    if candidates:
        cause = f"It may belong to {' or '.join(candidates)}, but that is not certain."
        claim = replace(claim, names_suspects=True)
    if sender.may_be_group:
        candidates = tuple(student.id for student in roster)
    elif not candidates and not sender.is_test_student:
        candidates = _not_ruled_out(sender.person, roster)
    return replace(claim, suspects=candidates, cause=f"{cause} {sender.advice}".strip())


def _of_members(
    claim: Claim, sender: Sender, found: Sequence[Match], roster: Sequence[Student]
) -> Claim:
    """A group whose members the LMS lists."""
    owners = tuple(sorted({each.student for each in found if each.student}))
    lost = [(person, each) for person, each in zip(sender.members, found) if not each.student]
    suspects = {
        s for person, each in lost for s in each.candidates or _not_ruled_out(person, roster)
    }
    labels = ", ".join(person.label for person, _ in lost)
    cause = f"Of {sender.title}, the roster does not surely list {labels}." if lost else ""
    claim = replace(claim, owners=owners, group=sender.title, cause=cause)
    return _addressed(replace(claim, suspects=tuple(sorted(suspects))), owners)


def _addressed(claim: Claim, students: Sequence[str]) -> Claim:
    """Those whom the LMS would give a file that goes back under the attempt's name."""
    assert claim.attempt is not None
    return replace(claim, upload_names=dict.fromkeys(students, claim.attempt.upload_name))


def _not_ruled_out(person: Student, roster: Sequence[Student]) -> tuple[str, ...]:
    return tuple(student.id for student in roster if not is_ruled_out(student, person))


def _latest_attempt(sender: Sender) -> Attempt:
    *earlier, attempt = sender.attempts
    if earlier:
        attempt.notes.append(f"This is the latest of {len(sender.attempts)} attempts.")
    if attempt.text_only:
        attempt.notes.append("Only text or a link was handed in, with no file.")
        if not all(other.text_only for other in earlier):
            attempt.notes.append("An earlier attempt does have files.")
    return attempt
