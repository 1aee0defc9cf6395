"""The test's lines after deletion. They must read as the user's, and do what the replay did."""

import random

import pytest

from tests.marked.rig import Sample, dedent


def test_comments_go_with_their_paragraph_and_blank_lines_close_up():
    sample = Sample("""
        def test(log):
            log(2)

            # All of this goes
            log(5)
            log(6)  # and this

            # Some of this stays
            log(9)
            log( 10 )  # as written

            log(12)
    """)
    assert sample.text(sample.without(2, 5, 6, 9, 12)) == dedent("""
        def test(log):
            # Some of this stays
            log( 10 )  # as written
    """)


def test_an_emptied_else_goes_and_any_other_emptied_branch_gets_a_pass():
    sample = Sample("""
        def test(log):
            if log(0):
                log(3)
            elif log(4):
                log(5)
            else:
                log(7)
            try:
                log(9)
            except KeyError:
                log(11)
    """)
    assert sample.text(sample.without(3, 7, 11)) == dedent("""
        def test(log):
            if log(0):
                pass
            elif log(4):
                log(5)
            try:
                log(9)
            except KeyError:
                pass
    """)


def test_a_multi_line_string_keeps_its_blank_lines_and_what_looks_like_a_comment():
    sample = Sample('def test(log):\n\tlog(2)\n\tlog("""a\n\n\n# é""")\n\tlog(7)\n')
    assert sample.text(sample.without(2, 7)) == 'def test(log):\n\tlog("""a\n\n\n# é""")\n'


@pytest.mark.parametrize(
    ("iterable", "gone", "shortened"),
    [
        ('["é", "b", "ü"]', [1], '["é", "ü"]'),
        ("(1, 2, 3)", [0, 1], "(3,)"),
        ("1, 2, 3", [0], "(2, 3)"),
        ("[log(1), log(2)]", [0], "[log(2)]"),
        ("range(4)", [3], "range(3)"),
        ("range(4)", [0], "range(1, 4)"),
        ("range(4)", [1], "[0, 2, 3]"),
        ("range(size)", [0], "range(size)[1:3]"),
        ("WORDS", [1], '["a", "c"]'),
        ("enumerate(WORDS)", [0, 1], '[(2, "c")]'),
        ("PRICES.items()", [0], '[("tea", 2.0)]'),
        ("FILLED", [0], "FILLED[1:2]"),
        ("own", [2], "own[:2]"),
        ("own + own", [0, 1, 2, 3], "(own + own)[4:6]"),
        ("[*own, 4]", [0], "([*own, 4])[1:4]"),
        ("zip(own, WORDS)", [0, 1], "[*zip(own, WORDS)][2:3]"),
        ("enumerate(own)", [2], "[*enumerate(own)][:2]"),
        (
            "enumerate(map(log, own))",
            [1, 2],
            "(item for n, item in zip(range(1), enumerate(map(log, own))) if n in [0])",
        ),
        ("own", [1], "(item for n, item in zip(range(3), own) if n in [0, 2])"),
        ("map(log, own)", [1, 2], "(item for n, item in zip(range(1), map(log, own)) if n in [0])"),
    ],
)
def test_a_shortened_loop_runs_over_the_items_that_stay(iterable, gone, shortened):
    sample = Sample(f"""
        WORDS = ["a", "b", "c"]
        PRICES = {{"ale": 1, "tea": 2.0}}
        FILLED = []
        def test(log):
            own, size = [1, 2, 3], 3
            FILLED.extend("xy")
            for each in {iterable}:  # stays
                log(each)
    """)
    steps = sample.without(*(f"7[{number}]" for number in gone))
    assert f"    for each in {shortened}:  # stays\n" in sample.text(steps)
    assert sample.emitted(steps) == sample.replayed(steps)


def test_a_list_with_a_row_for_each_item_keeps_the_comments_of_the_rows_that_stay():
    sample = Sample("""
        def test(log):
            for each in [
                # The first
                1,
                2,  # the second
                3,  # the third
            ]:
                log(each)
    """)
    assert sample.text(sample.without("2[1]")) == sample.source.text.replace("        2,  # the second\n", "")


def test_a_shortened_loop_draws_nothing_more_from_an_iterator():
    sample = Sample("""
        def test(log):
            numbers = iter(range(99))
            for n in numbers:
                log(n)
                if n == 3:
                    break
            log(next(numbers))
    """)
    steps = sample.without(5, "3[0]", "3[3]")
    assert sample.emitted(steps) == sample.replayed(steps) == ([1, 2, 3], None)


def test_a_loop_that_feeds_its_own_list_is_not_given_a_copy():
    sample = Sample("""
        def test(log):
            queue = [1, 2]
            for n in queue:
                queue += [log(n) + 2] * (n < 3)
    """)
    steps = sample.without("3[0]", "3[3]")
    assert sample.emitted(steps) == sample.replayed(steps) == ([2, 4], None)


def test_the_diff_marks_deleted_and_rewritten_lines():
    sample = Sample("def test(log):\n    log(2)\n    for n in [1, 2]:\n        log(n)")
    assert sample.body(sample.without(2, "3[0]")).diff().splitlines() == [
        "     1 def test(log):",
        "-    2     log(2)",
        "-    3     for n in [1, 2]:",
        "+          for n in [2]:",
        "     4         log(n)",
    ]


ITERABLES = [
    "[1, 2, 3]",
    "(log(7), a, log(8))",
    "[\n  4,  # four\n  5,\n]",
    "range(3)",
    "range(a)",
    "NUMBERS",
    "reversed(NUMBERS)",
    "[b, 1] * 2",
    "map(log, NUMBERS)",
]
SIMPLE = [
    "log({n})",
    "log((a, b))  # é",
    "a = {n} % 4",
    "b = a; log('é')",
    "b += 1",
    "c = log({n})",
    "log(c)",
    "if a: log({n})",
    "log('''\n\n# {n}''')",
    "log(\n{n}\n)",
    "assert a != 3, {n}",
    "{{0: 0, 1: 1}}[a]",
]


def random_block(dice: random.Random, depth: int, in_loop: bool) -> list[str]:
    def inner(in_loop: bool = in_loop) -> list[str]:
        return [f"\t{line}" for line in random_block(dice, depth + 1, in_loop)]

    def maybe(header: str) -> list[str]:
        return [header, *inner()] if dice.random() < 0.4 else []

    lines = []
    for _ in range(dice.randint(1, 3) + 2 * (not depth)):
        lines += dice.choice([[], [], [""], ["# note"], ["", "# note"]])
        kind = dice.choice(["for", "for", "if", "try", "with", "while", *"." * (4 + 6 * depth)])
        if kind == "." or depth == 3:
            jumps = ["if a == 2: break", "if b % 2: continue"] * in_loop
            lines.append(dice.choice(SIMPLE + jumps).format(n=dice.randrange(100)))
        elif kind == "for":
            lines += [f"for a in {dice.choice(ITERABLES)}:", *inner(True), *maybe("else:")]
        elif kind == "if":
            lines += ["if a % 2:", *inner(), *maybe("elif b:"), *maybe("else:")]
        elif kind == "try":
            lines += ["try:", *inner(), "except KeyError:", *inner(), *maybe("else:")]
            lines += ["finally:", *inner(False)] * dice.randrange(2)
        elif kind == "with":
            lines += ["with suppress(KeyError):", *inner()]
        else:
            lines += ["while next(TURNS, 0):", *inner(True)]
    return lines


@pytest.mark.parametrize("seed", range(8))
def test_an_emitted_body_behaves_like_the_replay_of_the_same_steps(seed):
    dice = random.Random(seed)
    for _ in range(15):
        head = "from contextlib import suppress\nNUMBERS = [3, 1, 2]\nTURNS = iter([1, 1, 0, 1])\n"
        lines = ["log(0)", "a = b = 1", *random_block(dice, 0, False)]
        sample = Sample(f"{head}def test(log):\n" + "".join(f"\t{line}\n" for line in lines))
        assert sample.text(sample.problem.everything) == sample.source.text
        for _ in range(6):
            steps = sample.problem.viable(
                n for n in sample.problem.everything if n < 2 or dice.random() < 0.8
            )
            assert sample.emitted(steps) == sample.replayed(steps), sample.body(steps).diff()
