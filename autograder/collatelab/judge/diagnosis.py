"""Which mistakes: the fewest that together reproduce the answer. From behaviour alone."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from collatelab.core.result import NamedMistake
from collatelab.core.values.alignment import Pair, Relation
from collatelab.core.values.compare import first_difference
from collatelab.core.values.plain import SCALARS, Plain, Raised, errors_in
from collatelab.core.values.relations import related
from collatelab.course.exercise import Exercise, Mistake
from collatelab.judge.alignment import read_fields
from collatelab.judge.cases import Case
from collatelab.judge.faults import Faults, faults
from collatelab.judge.outcomes import Check, Outcome
from collatelab.judge.prediction import predicted
from collatelab.judge.relations import compared, differs_only_in_form
from collatelab.runtime.state import undisturbed

_MOST_CANDIDATES = 8
_PAIRS_EXTENDED = 3
# A mistake that is not reproduced everywhere needs this many cases, and this share of its checks.
_LEAST_CASES, _LEAST_SHARE = 3, 0.75

_Comparison = tuple[list[Relation], list[Pair], Plain]  # the last is the predicted value


@dataclass(frozen=True, eq=False)
class Finding:
    named: NamedMistake
    checks: dict[Check, bool]  # where it shows, and whether only as a matter of form
    mistake: Mistake | None = None  # None if it is a relation, and not one of the key's


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...] = ()
    unexplained: tuple[Check, ...] = ()


@dataclass
class _Fit:
    """How well some mistakes, taken together, account for the failures."""

    mistakes: tuple[Mistake, ...]
    # Where each is reproduced, and whether by values: errors and properties have many causes.
    reproduced: dict[Mistake, dict[Check, bool]] = field(default_factory=lambda: defaultdict(dict))
    contradicted: dict[Mistake, int] = field(default_factory=lambda: defaultdict(int))
    relations: dict[str, dict[Check, Relation]] = field(default_factory=lambda: defaultdict(dict))
    unexplained: list[Check] = field(default_factory=list)
    hidden: dict[Mistake, int] = field(default_factory=lambda: defaultdict(int))  # by an error
    single_numbers: set[Check] = field(default_factory=set)  # which can agree by chance
    identical: int = 0
    has_unchecked_values: bool = False

    @property
    def rank(self) -> tuple[int, int, int, int]:
        count = len(self.mistakes) + len(self.relations)
        return len(self.unexplained), count, len(self.relations), -self.identical

    @property
    def promise(self) -> tuple[int, ...]:
        """Which to add a further mistake to first."""
        return -sum(map(bool, self.reproduced.values())), *self.rank

    def is_proof(self, always_raises: bool) -> bool:
        for mistake in self.mistakes:
            checks, against = self.reproduced[mistake], self.contradicted[mistake]
            cases = {case for (case, _), by_values in checks.items() if by_values}
            needs_values = self.unexplained or always_raises or self.has_unchecked_values
            if not checks or (needs_values and not cases) or self.hidden[mistake] > len(checks):
                return False
            if self.unexplained and len(cases) == 1 and checks.keys() <= self.single_numbers:
                return False
            share = len(checks) / (len(checks) + against)
            if against and (len(cases) < _LEAST_CASES or share < _LEAST_SHARE):
                return False
        return True


@undisturbed()  # once, and not for each of the key's answers
def diagnose(exercise: Exercise, outcomes: Sequence[Outcome]) -> Diagnosis:
    # Trying each mistake in real processes would be slow, and a death there has many causes.
    considered = [outcome for outcome in outcomes if not outcome.case.group.is_deferred]
    quick = [outcome for outcome in considered if not outcome.case.group.slow]
    considered = quick if any(outcome.faults for outcome in quick) else considered
    # Failed cases first: they rule out most mistakes before those have been run on the rest.
    considered.sort(key=lambda outcome: not outcome.faults)
    shown = {m: found for m in exercise.mistakes if (found := _where_it_shows(m, considered))}
    search = _Search([outcome for outcome in considered if outcome.faults], shown)
    best = search.best(all(isinstance(outcome.seen.output, Raised) for outcome in considered))
    left_out = {outcome.case for outcome in outcomes} - {outcome.case for outcome in considered}
    # What fails in real processes too most likely fails for the same reason.
    others = [(o.case, name) for o in outcomes if o.case in left_out for name in o.faults]
    unexplained = best.unexplained if search.failed else others
    return Diagnosis(tuple(search.findings(best)), tuple(unexplained))


def _where_it_shows(mistake: Mistake, outcomes: Sequence[Outcome]) -> dict[Case, Faults]:
    """Nowhere, if it would be wrong anywhere that the answer is right."""
    shown = {}
    for outcome in outcomes if not mistake.manner else ():
        wrong = faults(outcome.case, predicted(outcome.case, [mistake]))
        if not wrong.keys() <= outcome.faults.keys():
            return {}
        if wrong:
            shown[outcome.case] = wrong
    return shown


@dataclass
class _Search:
    failed: list[Outcome]
    shown: dict[Mistake, dict[Case, Faults]]
    _compared: dict[object, _Comparison] = field(default_factory=dict)

    def best(self, always_raises: bool) -> _Fit:
        alone = {mistake: self.fit((mistake,)) for mistake in self.shown}
        fits = [self.fit(()), *alone.values()]
        likeliest = sorted(alone, key=lambda m: alone[m].promise)[:_MOST_CANDIDATES]
        candidates = [mistake for mistake in alone if mistake in likeliest]

        def is_settled(count: int) -> bool:
            return any(f.rank[:3] <= (0, count, 0) and f.is_proof(always_raises) for f in fits)

        pairs = [] if is_settled(2) else [*map(self.fit, itertools.combinations(candidates, 2))]
        fits += pairs
        if not is_settled(3):
            triples = dict.fromkeys(
                tuple(m for m in candidates if m is third or m in pair.mistakes)
                for pair in sorted(pairs, key=lambda fit: fit.promise)[:_PAIRS_EXTENDED]
                for third in candidates
                if third not in pair.mistakes
            )
            fits += map(self.fit, triples)
        proofs = sorted((f for f in fits if f.is_proof(always_raises)), key=lambda fit: fit.rank)
        first, *others = proofs
        # Of two that show in just the same way, only one can be true, so neither is named.
        doubtful = {
            mistake
            for other in others
            if other.rank == first.rank
            for mistake in set(first.mistakes) - set(other.mistakes)
            for rival in set(other.mistakes) - set(first.mistakes)
            if first.reproduced[mistake] == other.reproduced[rival]
        }
        if doubtful:
            rest = self.fit(tuple(m for m in first.mistakes if m not in doubtful))
            return rest if rest.is_proof(always_raises) else fits[0]
        return first

    def fit(self, mistakes: tuple[Mistake, ...]) -> _Fit:
        fit = _Fit(mistakes)
        differing: dict[str, dict[Check, list[Pair]]] = defaultdict(dict)
        for outcome in self.failed:
            for name in outcome.faults:
                if pairs := self._judge(fit, outcome, name):
                    differing[name][outcome.case, name] = pairs
        for checks in differing.values():
            every = [pair for pairs in checks.values() for pair in pairs]
            found = related(every)
            if found and not any(self._keeps_values(mistakes, check) for check in checks):
                found = related(every, knows_values=False)
            for check, pairs in checks.items():
                is_explained = all(pair in found for pair in pairs)
                for relation in filter(None, map(found.get, pairs)):
                    fit.relations[relation.name].setdefault(check, relation)
                if not is_explained:
                    fit.unexplained.append(check)
                    for mistake in self._showing(mistakes, check):
                        fit.contradicted[mistake] += 1
        return fit

    def findings(self, fit: _Fit) -> list[Finding]:
        found = []
        for mistake in fit.mistakes:
            is_form = mistake.is_form or (mistake.is_convention and mistake.band != "misses")
            checks = {
                (case, name): is_form
                or differs_only_in_form(case, predicted(case, [mistake]), name)
                for case, wrong in self.shown[mistake].items()
                for name in wrong
            }
            named = NamedMistake(mistake.name, mistake.explanation, mistake.is_convention)
            found.append(Finding(named, checks, mistake))
        for name, relations in fit.relations.items():
            checks = {check: relation.is_form for check, relation in relations.items()}
            found.append(Finding(NamedMistake(name, self._in_words(relations)), checks))
        return found

    def _in_words(self, relations: dict[Check, Relation]) -> str:
        """They stand beside one failing call, and must not seem to describe it if they may not."""
        by_field: dict[str, list[Relation]] = defaultdict(list)
        for (_, name), relation in relations.items():
            by_field[name].append(relation)
        everywhere = [found for found in by_field.values() if len(found) == len(self.failed)]
        always = dict.fromkeys(found[0].sentence for found in everywhere)
        sentences = [*always | dict.fromkeys(found[0].sentence for found in by_field.values())][:2]
        if len(always) < len(sentences):
            sentences.insert(len(always), "On some inputs:")
        return " ".join(sentences)

    def _showing(self, mistakes: Sequence[Mistake], check: Check) -> list[Mistake]:
        return [m for m in mistakes if check[1] in self.shown[m].get(check[0], ())]

    def _keeps_values(self, mistakes: Sequence[Mistake], check: Check) -> bool:
        case, name = check
        showing = self._showing(mistakes, check)
        return all(differs_only_in_form(case, predicted(case, [m]), name) for m in showing)

    def _judge(self, fit: _Fit, outcome: Outcome, name: str) -> list[Pair]:
        """Enter one failed check in `fit`, unless parts of it differ, which are returned."""
        case, yours, check = outcome.case, outcome.seen.output, (outcome.case, name)
        showing = self._showing(fit.mistakes, check)
        whole = [mistake for mistake in showing if not mistake.edit]
        if case.group.properties:
            alike = [m for m in showing if _same_errors(predicted(case, [m]), yours)]
            for mistake in alike:
                fit.reproduced[mistake][check] = False
                fit.identical += first_difference(predicted(case, [mistake]), yours) is None
            if not alike:
                fit.unexplained.append(check)
            return []
        if len(whole) > 1:  # what two whole answers do together cannot be worked out
            fit.has_unchecked_values |= not isinstance(outcome.faults[name].got, Raised)
            return []
        edits = [m for m in fit.mistakes if m.edit and case in self.shown[m]]
        theirs = predicted(case, [*whole, *edits])
        relations, pairs, their_value = self._compare(case, theirs, yours, name)
        for relation in relations:
            fit.relations[relation.name].setdefault(check, relation)
        if not pairs:
            fit.identical += not relations
            if type(their_value) in SCALARS:
                fit.single_numbers.add(check)
            for mistake in showing:
                # An edit's part cannot be seen in the error of a whole answer.
                if not isinstance(their_value, Raised) or not (whole and mistake.edit):
                    fit.reproduced[mistake][check] = not isinstance(their_value, Raised)
        elif _hides(outcome.faults[name].got, outcome.faults[name].want, their_value):
            fit.unexplained.append(check)
            for mistake in showing:
                fit.hidden[mistake] += 1
            return []
        return pairs

    def _compare(self, case: Case, theirs: Plain, yours: Plain, name: str) -> _Comparison:
        # Most combinations predict the same as some other on most cases.
        if (key := (case, id(theirs), name)) not in self._compared:
            is_same = first_difference(theirs, yours, case.exercise.tolerance) is None
            found = ([], []) if is_same else compared(case, theirs, yours, name)
            self._compared[key] = *found, read_fields(case, theirs)[0].get(name)
        return self._compared[key]


def _same_errors(theirs: Plain, yours: Plain) -> bool:
    return {e.types[0] for e in errors_in(theirs)} == {e.types[0] for e in errors_in(yours)}


def _hides(got: Plain, want: Plain, theirs: Plain) -> bool:
    """An error of another cause says nothing for or against a wrong value."""
    return (
        isinstance(got, Raised) and not isinstance(want, Raised) and not isinstance(theirs, Raised)
    )
