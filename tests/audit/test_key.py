"""`audit` raises no false alarm on any correct collate in the answer key."""

import pytest

from collatelab.authoring.answers import notebook_namespace
from collatelab.course import catalog
from support.key_collates import NOT_COLLATES, SAMPLES, USES, audit_answer, failures_of
from support.slow import full_except


def test_every_exercise_is_audited_or_is_no_collate():
    exercises = [name for lesson in catalog.lessons().values() for name in lesson.points]
    assert sorted(exercises) == sorted([*USES, *NOT_COLLATES])


@pytest.mark.parametrize("name", full_except("pad_batch", USES))
def test_the_solution_passes(name):
    with notebook_namespace(catalog.lesson_of(name)) as namespace:
        report = audit_answer(name, namespace[name])
    assert report.ok, report


@pytest.mark.full
@pytest.mark.parametrize("name", USES)
def test_every_right_answer_passes(name):
    exercise = catalog.lesson_of(name).exercise(name)
    for answer in (exercise.reference, *exercise.right_answers):
        report = audit_answer(name, answer)
        assert report.ok, (answer.__name__, report)


@pytest.mark.full
@pytest.mark.parametrize("count", [3, 3 * SAMPLES])
@pytest.mark.parametrize("name", USES)
def test_the_reference_passes_on_less_data_and_on_more(name, count):
    report = audit_answer(name, catalog.lesson_of(name).exercise(name).reference, count)
    assert report.ok, report


@pytest.mark.parametrize("name", full_except("audio_collate", USES))
def test_other_conventions_pass(name):
    mistakes = catalog.lesson_of(name).exercise(name).mistakes
    alarms = {m.name: failures_of(name, m) for m in mistakes if m.is_convention}
    assert not any(alarms.values()), alarms
