"""The edits that give a test its wait."""

import pytest

from pytest_reproseed.browser.activity import Change
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.instrument import Place
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.repair import BodyRepairer
from pytest_reproseed.marked.source import Located, Source
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.protocol import Replay, ReplayOptions, StepSpan, Treatment, WaitPoint

HEAD = "from playwright.sync_api import expect\ndef test(page):\n"


def candidates(*lines, head=HEAD, at=0, late=(), **seen):
    """The test has to wait before the statement `at`, and fails at its last."""
    source = Source(head + "".join(f"    {line}\n" for line in lines))
    outline = Outline(source, source.function(["test"]))
    point = WaitPoint("here", 0, (Place(outline.statements[at], ()), 1))
    treatment = Treatment(
        Failure("AssertionError", (), Place(outline.statements[-1], ())), point, print, print
    )
    cured = Replay(Outcome.passed(), ReplayOptions(treatment=treatment), page_name="page", **seen)
    repairer = BodyRepairer(Located(None, source, ("test",)), StepTable(outline, {}), None)
    return list(repairer.candidates(point, cured, late))


def bodies(*lines, **more):
    return [
        [line.strip() for line in text.partition("(page):\n")[2].splitlines()]
        for text in candidates(*lines, **more)
    ]


@pytest.mark.parametrize(
    ("read", "retrying"),
    [
        ("assert row.is_visible()", "expect(row).to_be_visible()"),
        ("assert not row.is_checked(), 'why'", "expect(row, 'why').not_to_be_checked()"),
        ("assert page.is_enabled('#a')", "expect(page.locator('#a')).to_be_enabled()"),
        ("assert rows.count() == len(names)", "expect(rows).to_have_count(len(names))"),
        ("assert 'a' == box.input_value()", "expect(box).to_have_value('a')"),
        ("assert 'a' in page.inner_text('p')", "expect(page.locator('p')).to_contain_text('a')"),
        ("assert link.get_attribute('href') == '/'", "expect(link).to_have_attribute('href', '/')"),
    ],
)
def test_a_read_becomes_a_retrying_assertion_with_the_same_value(read, retrying):
    assert bodies(read) == [[retrying]]


@pytest.mark.parametrize(
    "read",
    [
        "assert rows.count() > 1",
        "assert rows.count() == 1 or other",
        "assert row.inner_text() in 'abc'",
        "assert row.inner_text().lower() == 'a'",
        "assert not row.inner_text()",
        "assert row.inner_text(timeout=5) == 'a'",
    ],
)
def test_a_read_with_no_exact_twin_is_left_alone(read):
    assert candidates(read) == []


def test_a_read_that_is_asserted_later_gets_the_assertion_in_front():
    lines = ["shown = row.text_content()", "page.reload()", "assert shown == 'a'"]
    assert bodies(*lines) == [["expect(row).to_have_text('a')", *lines]]
    assert bodies(lines[0], "wanted = 'a'", "assert shown == wanted") == []


def test_what_changed_during_the_wait_is_awaited_and_then_the_response():
    found = bodies(
        "page.click('#a')",
        "page.click('#b')",
        at=1,
        changes=[Change("html", "to_have_attribute", ("data-ready", 'y"es'))],
        spans=[StepSpan(0, 1, 2), StepSpan(1, 3, 4)],
        late=[Exchange("GET", "/cart/a81f3c9b27d04e55a1b2c3?x=1", began=1.5)],
    )
    assert found[0][1] == """expect(page.locator("html")).to_have_attribute("data-ready", 'y"es')"""
    assert found[1] == ['with page.expect_response("**/cart/**"):', "page.click('#a')", "page.click('#b')"]


@pytest.mark.parametrize(
    ("head", "wanted"),
    [
        (
            "from playwright.sync_api import Page\ndef test(page):\n",
            "from playwright.sync_api import Page, expect\n",
        ),
        (
            "import pytest\nasync def test(page):\n",
            "import pytest\nfrom playwright.async_api import expect\n",
        ),
    ],
)
def test_expect_is_imported_from_the_tests_own_api(head, wanted):
    (text,) = candidates("assert row.is_visible()", head=head)
    assert text.startswith(wanted) and ("await expect(" in text) == ("async" in head)
