"""The commands for people who write lessons."""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from collatelab.cli.console import tell
from collatelab.course import catalog
from collatelab.course.assignment import Assignment
from collatelab.judge.defaults import DEFAULT_SEED

Lessons = Annotated[list[str] | None, typer.Argument(help="Lessons. Default: all of the course.")]


def new(
    folder: Annotated[Path, typer.Argument(help="Your course folder. It is made if need be.")],
    name: Annotated[str, typer.Option(help="The lesson's name.")] = "my_lesson",
    exercise: Annotated[str | None, typer.Option(help="Its first exercise's name.")] = None,
) -> None:
    """Start a lesson of your own, with one working exercise."""
    from collatelab.authoring.build import build_course
    from collatelab.authoring.new import new_lesson

    course, (source, key) = new_lesson(folder, name, exercise)
    build_course(course, [name])
    tell(f"The lesson is {source}\nIts key is {key}")
    ours = f'collatelab --course "{folder}"'
    tell(f"After each edit, run `{ours} build` and `{ours} verify`.")


def build(
    lessons: Lessons = None,
    check: Annotated[bool, typer.Option("--check", help="Only say what is out of date.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also run the solved lessons, as web pages.")
    ] = None,
) -> None:
    """Make the learner's and the solved notebook from each lesson's source."""
    from collatelab.authoring.build import build_course

    course = _course()
    changed = build_course(course, lessons or (), write=not check)
    for path in changed:
        tell(f"{'Out of date:' if check else 'Wrote'} {path}")
    if not changed:
        tell("The notebooks are up to date.")
    elif check:
        raise typer.Exit(1)
    if html:
        from collatelab.authoring.website import write_site

        chosen = _chosen(course, lessons)
        tell(f"Wrote {write_site(course, chosen, html, lambda each: tell(f'Running {each.name}'))}")


def verify(
    lessons: Lessons = None,
    deep: Annotated[bool, typer.Option("--deep", help="Add mutants, and many seeds.")] = False,
    seeds: Annotated[int, typer.Option(min=0, help="How many seeds --deep tries.")] = 100,
    only: Annotated[list[str] | None, typer.Option(metavar="EXERCISE", help="Just this.")] = None,
    seed: Annotated[int, typer.Option(help="Draws the hidden cases.")] = DEFAULT_SEED,
    jobs: Annotated[int, typer.Option(min=1, help="Exercises at once.")] = 1,
) -> None:
    """Prove the key: right answers pass, constants earn nothing, and mistakes are named."""
    from collatelab.authoring.proof import prove

    homes = {id: each.name for each in _chosen(_course(), lessons) for id in each.points}
    if unknown := set(only or ()) - homes.keys():
        raise catalog.no_such("exercise", unknown.pop(), homes)
    ids = only or list(homes)
    task = partial(prove, seed=seed, mutate=deep, seeds=seeds if deep else 0)
    proofs = []
    with catalog.beside_notebooks(_course()), contextlib.ExitStack() as stack:
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) if jobs > 1 else None
        each = stack.enter_context(pool).map if pool else map
        for id, proof in zip(ids, each(task, [homes[id] for id in ids], ids)):
            counts = f"{proof.mistakes} mistakes, {proof.right_answers} other right answers"
            if deep:
                counts += f", {proof.census.total} mutants, {proof.census.explained} harmless"
            tell(f"{'FAILED' if proof.problems else 'ok':6} {homes[id]} {id} ({counts})")
            for problem in proof.problems:
                tell(f"         {problem}")
            proofs.append(proof)

    failures = sum(bool(proof.problems) for proof in proofs)
    tell(f"{len(proofs) - failures} of {len(proofs)} exercises are proved.")
    if failures:
        raise typer.Exit(1)


def _course() -> catalog.Course:
    """The folder given with --course, else the one that we are in, else the built-in course."""
    here = Path.cwd()
    if len(catalog.courses()) == 1 and (here / "key").is_dir() and (here / "solutions").is_dir():
        catalog.use_course(here)
    return catalog.courses()[-1]


def _chosen(course: catalog.Course, names: list[str] | None) -> list[Assignment]:
    if names:
        return [catalog.find_lesson(name) for name in names]
    return [each for name, each in catalog.lessons().items() if catalog.course_of(name) == course]
