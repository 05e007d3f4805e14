"""Authors who share what is rare in their class. Honest answers are often alike, so the rest is
ignored."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from collatelab.classroom.copies.authors import Author, Given, given_in, solution_of
from collatelab.classroom.copies.case import Case, Comparison, Panel
from collatelab.classroom.copies.statements import Code
from collatelab.course.assignment import Assignment

# Weights are in tokens of code. benchmarks/copies.py measures what they let through.
ENOUGH = 100
_VARIABLE, _COMMENT_WORD, _FAULT = 8, 12, 25
_FEWEST_WORDS = 3
_LEAST_OVERLAP = 0.7


class Trait(NamedTuple):
    exercise: str
    kind: Literal["statement", "variable", "comment", "fault"]
    text: str
    weight: int


Pair = tuple[Author, Author]
Traits = Mapping[Trait, list[int]]  # each with its lines


def alike_cases(authors: Sequence[Author], assignment: Assignment) -> list[Case]:
    """The weightiest first. Pairs with an author in common make one case."""
    traits = {author: _traits(author, given_in(assignment)) for author in authors}
    links = sorted(_links(traits), key=lambda link: -link[0])
    cases = []
    for cluster in _clusters(pair for _, pair, _ in links):
        shared: dict[Author, set[Trait]] = {
            author: set() for author in authors if author in cluster
        }
        for _, pair, found in links:
            for author in cluster.intersection(pair):
                shared[author].update(found)
        cases.append(_case(shared, traits))
    return cases


def _traits(author: Author, given: Given) -> Traits:
    found: dict[Trait, list[int]] = defaultdict(list)
    for name, code in author.answers.items():
        # Anyone can read the solution, so sharing it does not tie one student to another.
        solution = solution_of(author.assignment, name)
        shapes = {each.shape for each in solution.statements}
        known = given.variables.union(*(each.variables for each in solution.statements))
        for each in code.statements:
            if each.shape not in given.shapes and each.shape not in shapes:
                found[Trait(name, "statement", " ".join(each.shape), len(each.shape))] += each.lines
            for variable in each.variables - known:
                if len(variable) > 1:
                    found[Trait(name, "variable", variable, _VARIABLE)] += each.lines
        public = [given.words, *(each.words for each in solution.comments)]
        for comment in code.comments:
            count = len(comment.words.split())
            if count >= _FEWEST_WORDS and not any(comment.words in text for text in public):
                found[Trait(name, "comment", comment.words, _COMMENT_WORD * count)] += comment.lines
    for name, verdict in author.verdicts.items():
        fault = " and ".join(sorted(verdict.mistakes)) or verdict.symptom
        if fault and name in author.answers:
            found[Trait(name, "fault", fault, _FAULT)] = []
    return found


def _links(traits: Mapping[Author, Traits]) -> Iterator[tuple[float, Pair, list[Trait]]]:
    holders, answered = defaultdict(list), defaultdict[str, int](int)
    for author, own in traits.items():
        for trait in own:
            holders[trait].append(author)
        for name in author.answers:
            answered[name] += 1
    shared: dict[Pair, dict[Trait, float]] = defaultdict(dict)
    for trait, authors in holders.items():
        if weight := trait.weight * _rarity(len(authors), answered[trait.exercise]):
            for first, second in combinations(authors, 2):
                if not first.group or first.group != second.group:
                    shared[first, second][trait] = weight
    for pair, weights in shared.items():
        factor = 2 if _are_identical(*pair) else 1
        if factor * sum(weights.values()) < ENOUGH:
            continue
        names = {trait.exercise for trait in weights}
        close = {n for n in names if _overlap(*(a.answers[n] for a in pair)) >= _LEAST_OVERLAP}
        counted = [trait for trait in weights if trait.exercise in close]
        if (total := factor * sum(weights[trait] for trait in counted)) >= ENOUGH:
            yield total, pair, counted


def _rarity(holders: int, answered: int) -> float:
    """1 for what only two have, falling as more do, and 0 for what is common."""
    if not 2 <= holders <= max(5, answered // 20):
        return 0
    return 1 - math.log(holders - 1) / math.log(answered)


def _are_identical(first: Author, second: Author) -> bool:
    """In every answer, of several, word for word."""
    if len(first.answers) < 2 or first.answers.keys() != second.answers.keys():
        return False
    return all(c.text.split() == second.answers[n].text.split() for n, c in first.answers.items())


def _overlap(first: Code, second: Code) -> float:
    """The share of the shorter answer that the other has too, whatever the variables' names."""
    shapes = [{each.shape for each in code.statements} for code in (first, second)]
    size = min(sum(map(len, each)) for each in shapes)
    return sum(map(len, shapes[0] & shapes[1])) / size if size else 0


def _clusters(pairs: Iterable[Pair]) -> list[set[Author]]:
    clusters: list[set[Author]] = []
    for pair in pairs:
        touched = [each for each in clusters if each.intersection(pair)]
        if not touched:
            clusters.append(set(pair))
            continue
        touched[0].update(pair, *touched[1:])
        clusters = [each for each in clusters if each not in touched[1:]]
    return clusters


def _case(shared: Mapping[Author, set[Trait]], traits: Mapping[Author, Traits]) -> Case:
    comparisons = []
    for name in dict.fromkeys(name for author in shared for name in author.answers):
        here = {a: [t for t in found if t.exercise == name] for a, found in shared.items()}
        panels = [
            Panel(a.label, a.answers[name].text, frozenset(n for t in found for n in traits[a][t]))
            for a, found in here.items()
            if found
        ]
        if panels:
            comparisons.append(Comparison(name, _remark(set().union(*here.values())), panels))
    students = [student for author in shared for student in author.ids]
    return Case(students, "share what is rare in this class", comparisons)


def _remark(traits: set[Trait]) -> str:
    texts: dict[str, list[str]] = defaultdict(list)
    for trait in sorted(traits):
        texts[trait.kind].append(trait.text)
    parts = {
        "statement": f"statements ({len(texts['statement'])})",
        "comment": f"comments ({len(texts['comment'])})",
        "variable": f"names ({', '.join(texts['variable'])})",
        "fault": f"a mistake ({'; '.join(text.rstrip('.') for text in texts['fault'])})",
    }
    return f"Rare, and shared: {', '.join(text for kind, text in parts.items() if texts[kind])}."
