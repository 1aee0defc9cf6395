"""Random tests that pass on a correct app and fail on one of its mutants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from random import Random
from string import Formatter

from benchmarks.mutations.apps import App
from benchmarks.mutations.model import Line, Loop, Run, Statement, lines_of
from benchmarks.mutations.mutants import Mutant, mutants_of

FEWEST_STATEMENTS, MOST_STATEMENTS = 10, 25
# A test that fails at its start would be short at no cost.
FEWEST_BEFORE_THE_FAILURE = 8
_TRIES_FOR_A_MUTANT = 300

Test = tuple[Statement, ...]


@dataclass(frozen=True)
class Bug:
    """A mutant with its failing tests, which share a pytest session."""

    name: str
    app: App
    mutant: Mutant
    tests: tuple[Test, ...]


def bugs(apps: Sequence[App], seed: int, cases: int, tests_each: int) -> Iterator[Bug]:
    """The apps take turns. Asking for more cases only adds to those of a smaller study."""
    sources = [_bugs_of(app, seed, tests_each) for app in apps]
    for turn, done in enumerate(range(0, cases, tests_each)):
        bug = next(sources[turn % len(apps)])
        yield Bug(bug.name, bug.app, bug.mutant, bug.tests[: cases - done])


def _bugs_of(app: App, seed: int, tests_each: int) -> Iterator[Bug]:
    """A mutant that too few random tests catch is passed over. None comes twice until all have come."""
    random, numbers = Random(f"{seed} {app.name}"), count(1)
    mutants = list(mutants_of(app.source()))
    while True:
        for mutant in random.sample(mutants, len(mutants)):
            tests = (_Writer(app, random).test() for _ in range(_TRIES_FOR_A_MUTANT))
            failing = tuple(islice((test for test in tests if _fails_late(app, mutant, test)), tests_each))
            if len(failing) == tests_each:
                yield Bug(f"{app.name}{next(numbers)}", app, mutant, failing)


def _fails_late(app: App, mutant: Mutant, test: Test) -> bool:
    start = next(end for end in count() if len(lines_of(test[:end])) >= FEWEST_BEFORE_THE_FAILURE)
    return bool(Run(app, mutant.source, test).failure and not Run(app, mutant.source, test[:start]).failure)


class _Writer:
    """Writes one test. It knows no mutant, and takes each expected value from the correct app."""

    def __init__(self, app: App, random: Random) -> None:
        self._app = app
        self._correct = app.source()
        self._random = random
        self._test: list[Statement] = [Line('page.goto("/")')] if app.in_browser else []
        self._choices = {name: list(map(repr, values)) for name, values in app.values.items()}
        self._noted: list[str] = []

    def test(self) -> Test:
        length = self._random.randint(FEWEST_STATEMENTS, MOST_STATEMENTS)
        kinds = {self._action: 10, self._decoy: 3, self._check: 4, self._loop: 1.5, self._result: 1.5}
        while (room := length - 1 - len(lines_of(self._test))) > 0:
            statements = self._random.choices(list(kinds), list(kinds.values()))[0]()
            if len(lines_of(statements)) <= room:
                self._test += statements
        return (*self._test, *self._check())

    def _action(self) -> Sequence[Statement]:
        lines = self._lines(self._pick(self._app.actions))
        if len(lines) == 1 and self._random.random() < 0.4:
            answer = self._value_of(lines[0].text)
            if isinstance(answer, bool):
                return [Line(f"assert {'' if answer else 'not '}{lines[0].text}")]
        return lines

    def _decoy(self) -> Sequence[Statement]:
        return self._lines(self._pick(self._app.decoys))

    def _check(self) -> Sequence[Statement]:
        query = self._noted.pop() if self._noted else self._lines(self._pick(self._app.queries))[0].text
        value = self._value_of(query)
        if self._app.in_browser:
            return [Line(f"expect({query}).to_have_text({value!r})")]
        return [Line(f"assert {query} == {value!r}")]

    def _result(self) -> Sequence[Statement]:
        """Bind a name: to what an action returns, or to a value that the next check looks at."""
        if self._app.in_browser:
            return []
        kind = self._random.choice(["seen", *self._app.results])
        call = self._lines(self._app.results.get(kind) or self._pick(self._app.queries))[0].text
        name = f"{kind}{len(self._test)}"
        (self._noted if kind == "seen" else self._choices.setdefault(kind, [])).append(name)
        return [Line(f"{name} = {call}")]

    def _loop(self) -> Sequence[Statement]:
        name = self._random.choice(list(self._app.values))
        templates = [one for one in (*self._app.actions, *self._app.decoys) if name in _fields(one)]
        if not templates:
            return []
        chosen = [self._pick(templates) for _ in range(self._random.randint(1, 2))]
        body = tuple(line for template in chosen for line in self._lines(template, {name: name}))
        values = self._app.values[name]
        items = tuple(self._random.sample(values, self._random.randint(2, len(values))))
        asserting = Loop(name, items, (Line(f"assert {body[0].text}"), *body[1:]))
        holds = not Run(self._app, self._correct, [*self._test, asserting]).failure
        return [asserting if holds and self._random.random() < 0.5 else Loop(name, items, body)]

    def _pick(self, templates: Sequence[str]) -> str:
        return self._random.choice([one for one in templates if all(map(self._choices.get, _fields(one)))])

    def _lines(self, template: str, fixed: Mapping[str, str] | None = None) -> list[Line]:
        words = {name: self._random.choice(self._choices[name]) for name in _fields(template)}
        return [Line(text) for text in template.format_map({**words, **(fixed or {})}).splitlines()]

    def _value_of(self, expression: str) -> object:
        return Run(self._app, self._correct, self._test).value_of(expression)


def _fields(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name]
