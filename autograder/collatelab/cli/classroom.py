"""`collatelab class`."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collatelab.cli import copies, exam, handout, markers
from collatelab.cli.console import progress_bar, tell
from collatelab.cli.grading import Cluster, Jobs, NoSandbox, Timeout
from collatelab.cli.servers import Browser, Port, open_formgrader
from collatelab.core.errors import UserError
from collatelab.core.files import write_whole
from collatelab.grading.options import Options, core_count
from collatelab.judge.defaults import DEFAULT_TIMEOUT
from collatelab.learn.cards.words import points

if TYPE_CHECKING:
    from collatelab.classroom.folder import ClassFolder
    from collatelab.classroom.lms import Filled
    from collatelab.classroom.sheet import Sheet

app = typer.Typer(no_args_is_help=True, help="Run a class, from handout to grades in your LMS.")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The class folder.")]
Lesson = Annotated[str, typer.Argument(help="Such as 04_padding, 4 or padding.")]
AnyLesson = Annotated[str | None, typer.Argument(help="Default: every assignment.")]


@app.command()
def init(
    root: Folder,
    lesson: Annotated[
        list[str] | None, typer.Option(help="A lesson to set. Repeat it for more. Default: all.")
    ] = None,
    roster: Annotated[Path | None, typer.Option(help="An LMS's export, or a CSV file.")] = None,
    time_zone: Annotated[
        str | None, typer.Option(help="Such as Europe/London. Default: this computer's.")
    ] = None,
) -> None:
    """Make a class folder, which is also an nbgrader course."""
    from collatelab.classroom.create import create_class
    from collatelab.classroom.folder import ROSTER, SETTINGS

    folder = create_class(root, lesson or (), roster, time_zone)
    tell(f"Made the class {root}, with {', '.join(folder.settings.assignments)}.")
    if folder.roster:
        tell(f"Students: {len(folder.roster)}, listed in {root / ROSTER}.")
    else:
        tell(f"There is no roster. To use an LMS, save its gradebook export as {root / ROSTER}.")
    tell(f"Times are in {folder.settings.zone.key}. Set due dates in {root / SETTINGS}.")


app.command()(handout.release)


@app.command()
def collect(
    root: Folder,
    lesson: Lesson,
    source: Annotated[Path, typer.Argument(help="An LMS's zip, a folder, or nbgrader's exchange.")],
    worksheet: Annotated[
        Path | None, typer.Option(help="Moodle's grading worksheet, which has the times.")
    ] = None,
) -> None:
    """Take in each student's latest attempt."""
    from collatelab.classroom import collect as collecting

    folder = _open(root)
    done = collecting.collect(folder, folder.settings_of(lesson), source, worksheet)
    counts = ", ".join(f"{n} {outcome}" for outcome, n in Counter(done.outcomes.values()).items())
    tell(f"Submissions in this {done.download.kind} download: {counts or 'none matched'}.")
    for row in done.sheet.rows:
        outcome = done.outcomes.get(row.student.id)
        notes = (
            [*row.hand_in.receipt.notes, row.lateness.doubt or row.lateness.text]
            if row.hand_in
            else []
        )
        if outcome == collecting.REPLACED:
            notes.insert(0, "The earlier submission has moved to replaced/.")
        if outcome == collecting.OLDER:
            notes = ["The submission already collected is later, and stays."]
        if outcome and any(notes):
            tell(f"{row.student.id}: {' '.join(filter(None, notes))}")
    _tell_all(_open_questions(done.sheet))


@app.command("match")
def match_file(
    root: Folder,
    lesson: Lesson,
    file: Annotated[str, typer.Argument(help="As collect lists it, or a pattern such as '*.pdf'.")],
    students: Annotated[list[str] | None, typer.Argument(help="Its owner, or a group's.")] = None,
    nobody: Annotated[bool, typer.Option("--nobody", help="It is no student's work.")] = False,
) -> None:
    """Say whose a collected file is."""
    from collatelab.classroom.collect import match_by_hand

    if bool(students) == nobody:
        raise UserError("Name the student whose file it is, or else give --nobody.")
    folder = _open(root)
    files, sheet = match_by_hand(folder, folder.settings_of(lesson), file, students or ())
    tell(f"Matched to {' and '.join(students or ['nobody'])}: {', '.join(files)}.")
    _tell_all(_open_questions(sheet))


@app.command()
def grade(
    root: Folder,
    lesson: AnyLesson = None,
    student: Annotated[list[str] | None, typer.Option(help="Grade this student only.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Regrade every score, even an earlier release's.")
    ] = False,
    jobs: Jobs = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    no_sandbox: NoSandbox = False,
    cluster: Cluster = None,
) -> None:
    """Grade what is new or has changed, into the gradebook."""
    from collatelab.classroom import grade as grading
    from collatelab.classroom.access import held
    from collatelab.classroom.deadlines import shown
    from collatelab.classroom.regrades import changes_since_noted
    from collatelab.classroom.summary import shortfalls

    folder = _open(root)
    options = Options(
        timeout=timeout, jobs=jobs or core_count(), sandbox=not no_sandbox, cluster=cluster
    )
    has_failed = False
    with held(folder):
        senders = {each: folder.senders(each) for each in folder.all_settings(lesson)}
        if unknown := set(student or ()).difference(*senders.values()):
            raise UserError(f"Nothing has been collected from {', '.join(sorted(unknown))}.")
        if not any(senders.values()):
            raise UserError("There is nothing to grade yet. Run `collatelab class collect` first.")
        for settings in filter(senders.get, senders):
            done = grading.grade(folder, settings, options, student or (), force, progress_bar)
            sheet, total = done.sheet, len(senders[settings])
            due = f", due {shown(settings.due, folder.settings.zone)}" if settings.due else ""
            tell(f"{settings.name}{due}")
            _tell_all(shortfalls(sheet))
            stored = {row.student.id: row.stored for row in sheet.rows if row.stored}
            for who, cause in done.failures.items():
                if not stored[who].has_failed:
                    tell(f"{who} keeps the earlier result, since {cause.rstrip('.')}.")
            isolation = ", ".join(sorted({e.isolation for e in stored.values() if e.isolation}))
            tell(
                f"{len(sheet.having('graded'))} of {total} submissions have a score. "
                f"Graded just now: {len(done.graded)}. "
                f"Isolation: {isolation or 'nothing was run'}."
            )
            _tell_all(changes_since_noted(folder, sheet))
            has_failed |= bool(done.failures) or any(e.has_failed for e in stored.values())
    if has_failed:
        raise typer.Exit(1)


@app.command()
def report(
    root: Folder,
    lesson: AnyLesson = None,
    out: Annotated[Path | None, typer.Option(help="Default: report.html in DIR.")] = None,
) -> None:
    """Write one page: scores, the commonest mistakes, and who needs a person."""
    from collatelab.classroom.overview import report_page
    from collatelab.classroom.publish import current_sheet
    from collatelab.classroom.summary import shortfalls

    folder = _open(root)
    out = _destination(folder, out or root / "report.html")
    sheets = [current_sheet(folder, each) for each in folder.all_settings(lesson)]
    sheets = [each for each in sheets if len(each.having("missing")) < len(each.rows)]
    if not sheets:
        raise UserError("There is nothing to report yet. Collect and grade an assignment first.")
    write_whole(out, report_page(folder, sheets))
    _tell_all(f"{each.settings.name}: {line}" for each in sheets for line in shortfalls(each))
    tell(f"Wrote {out}")


@app.command()
def mark(
    root: Folder, lesson: AnyLesson = None, browser: Browser = True, port: Port = None
) -> None:
    """Open formgrader, to mark written answers, overrule scores and comment."""
    from collatelab.classroom.publish import current_sheet

    folder = _open(root)
    names = [current_sheet(folder, each).settings.name for each in folder.all_settings(lesson)]
    page = f"gradebook/{names[0]}/{names[0]}" if lesson else "gradebook"
    raise typer.Exit(open_formgrader(folder.root, page, browser, port))


app.command()(markers.sheets)
app.command()(markers.take_marks)
app.command()(copies.answers)


@app.command()
def export(
    root: Folder,
    lesson: Lesson,
    out: Annotated[Path, typer.Option(help="The file to write.")],
    into: Annotated[Path | None, typer.Option(help="Your LMS's export, to fill a copy of.")] = None,
    column: Annotated[str | None, typer.Option(help="The title of the column to fill.")] = None,
) -> None:
    """Write the grades: into a copy of your LMS's export, or as plain CSV."""
    from collatelab.classroom.export import fill_export, grades_csv
    from collatelab.classroom.publish import current_sheet
    from collatelab.classroom.summary import absences, shortfalls

    if column and not into:
        raise UserError("--column names a column of the export given by --into. Give both.")
    if into and into.exists() and out.exists() and out.samefile(into):
        raise UserError(f"--out would overwrite {into}, your LMS's export. Give it another name.")
    folder = _open(root)
    sheet = current_sheet(folder, folder.settings_of(lesson))
    filled = fill_export(sheet, into, column) if into else None
    write_whole(_destination(folder, out), filled.content if filled else grades_csv(sheet))
    _tell_all([*shortfalls(sheet), *absences(sheet), *(_about(filled) if filled else ())])
    if filled:
        out_of = points(filled.maximum or sheet.max_score)
        tell(f"Wrote {out}. Scores in {filled.column!r}, out of {out_of}: {len(filled.written)}.")
    else:
        count = sum(row.score is not None for row in sheet.rows)
        tell(f"Wrote {out}. Scores, out of {points(sheet.max_score)}: {count}.")


@app.command("return")
def give_back(
    root: Folder,
    lesson: Lesson,
    out: Annotated[Path | None, typer.Option(help="Default: LESSON-feedback.zip in DIR.")] = None,
) -> None:
    """Pack the feedback pages in the zip that your LMS takes back."""
    from collatelab.classroom.export import feedback_zip
    from collatelab.classroom.publish import current_sheet
    from collatelab.classroom.summary import ids, shortfalls

    folder = _open(root)
    sheet = current_sheet(folder, folder.settings_of(lesson))
    out = _destination(folder, out or root / f"{sheet.settings.name}-feedback.zip")
    packed, count, by_hand = feedback_zip(sheet)
    write_whole(out, packed)
    _tell_all(shortfalls(sheet))
    if by_hand:
        tell(
            f"The zip has no file for {', '.join(by_hand)}: the download gave no name to send it "
            "under, or a teammate with other marks would see it. Send theirs from feedback/."
        )
    now = datetime.now(UTC)
    if early := [row for row in sheet.rows if row.open_until and row.open_until > now]:
        who = "the class" if len(early) == len(sheet.rows) else ids(early)
        slip = ", slip days included," * any(row.deadline != row.open_until for row in early)
        tell(f"Feedback shows hidden cases, and the deadline{slip} has not passed for {who}.")
    tell(f"Wrote {out}. Feedback pages: {count}.")


app.command()(handout.gradescope)
app.command()(exam.exam)


def _open(root: Path) -> "ClassFolder":
    from collatelab.classroom.folder import ClassFolder

    return ClassFolder.open(root)


def _destination(folder: "ClassFolder", out: Path) -> Path:
    if out.is_dir():
        raise UserError(f"{out} is a folder. --out takes the name of a file.")
    read = [path for each in folder.all_settings() for path in (each.groups, each.times) if path]
    if folder.owns(out) or out.resolve() in [path.resolve() for path in read]:
        raise UserError(f"{out} is part of the class. Give --out another name.")
    return out


def _open_questions(sheet: "Sheet") -> Iterable[str]:
    from collatelab.classroom.sheet import MAY_OWN_A_FILE
    from collatelab.classroom.summary import absences, ids

    yield from (f"Unmatched: {file}. {cause}" for file, cause in sheet.unmatched.items())
    ambiguous = sheet.having("ambiguous")
    for row in (row for row in ambiguous if row.cause != MAY_OWN_A_FILE):
        yield f"{row.student.id} is blank: {row.cause}."
    if uncertain := [row for row in ambiguous if row.cause == MAY_OWN_A_FILE]:
        yield f"May own an unmatched file, so blank: {ids(uncertain)}."
        yield "`collatelab class match` gives such a file to its owner, or to nobody."
    yield from [*absences(sheet), *sheet.warnings]


def _about(filled: "Filled") -> Iterable[str]:
    for student, old in filled.replaced.items():
        yield f"{student}: {points(filled.written[student])} replaces {old}."
    for student, old in filled.kept.items():
        yield f"{student}: left as it was in your export, {old}."
    for student, grade in filled.limited.items():
        written = points(filled.written[student])
        yield f"{student}: Moodle would skip {points(grade)}, so {written} was written."
    for student, old in filled.commented.items():
        if old:
            yield f"{student}: your comments here replace those in Moodle, which were: {old}"
    for student, lines in filled.repeated.items():
        done = "Each was filled" if student in filled.written else "None was filled"
        yield f"{student} is listed more than once, on lines {', '.join(map(str, lines))}. {done}."
    if filled.kind == "brightspace":
        for student, grade in filled.written.items():
            if filled.maximum and grade > filled.maximum:
                yield f"{student}: Brightspace cuts {points(grade)} unless the item can exceed."
    if filled.without_row:
        yield f"Not in your export, so enter by hand: {', '.join(filled.without_row)}."
    yield from (f"Not on the roster, so left alone: {row}." for row in filled.without_student)


def _tell_all(lines: Iterable[str]) -> None:
    for line in lines:
        tell(line)
