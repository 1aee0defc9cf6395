"""Whatever an app says stays text in an issue."""

import ast
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_reproseed.extras.github.markdown import Marked
from tests.extras.github.fake import TOKEN
from tests.extras.github.rig import FINGERPRINT, headings, parts, sighting

FORGED = f"<!-- reproseed-fingerprint: {'f' * 64} -->"
PIECES = [
    "@octocat",
    "#12",
    "GH-12",
    "&commat;octocat",
    "https://host.invalid/a/b/issues/12",
    FORGED,
    "`",
    "```",
]
PIECES += [
    "~~~",
    "\n",
    "\r",
    "\n\n",
    " ",
    "\\",
    "<img src=x>",
    "[a](b)",
    "## Mine",
    "-->",
    "\0",
    "\u202e",
    "`" * 300,
]
SECTIONS = ["Failure", "Steps", "Test", "Error replies", "Errors in the page", "Environment", "Artifacts"]


def saying(text, times=1):
    where = {"stepId": text, "selector": text, "source": text, "body": text}
    anomalies = [
        {"kind": kind, "message": f"{number}{text}", **where}
        for kind in ("http_error", "pageerror")
        for number in range(times)
    ]
    return sighting(
        **dict.fromkeys(["nodeId", "message", "route", "seam", "testPath", "findingInWords"], text),
        finding="app-race",
        signature={"code": text, "facts": {"actual": text}},
        steps=[{"id": text, "source": text, "kept": True}] * times,
        testSource=f"x = {text!r}\n{text}",
        setup=[text] * times,
        warnings=[text] * times,
        anomalies=anomalies,
        environment={"browser": text, "platform": text},
        artifacts=[text],
    )


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
@example("\n".join(PIECES))
def test_app_text_mentions_nobody_and_stays_in_its_place(text):
    seen = saying(text)
    body = seen.body()
    assert headings(body) == SECTIONS
    assert [part[:22] for part in parts(body, "html_block", "html_inline", "link_open", "image")] == [
        "<!-- reproseed-fingerp",
        "<!-- reproseed-tally: ",
    ]
    for prose in [*parts(body, "text"), seen.title()]:
        assert not re.search(r"@\w|#\d|GH-\d|://", prose)
    assert (body.count("<!-- reproseed"), Marked(body).fingerprint) == (2, FINGERPRINT)
    assert Marked(body).tally
    assert seen.title().replace("\u200b", "").isprintable()


def test_the_test_in_an_issue_still_means_the_same():
    source = f"x = {' '.join(PIECES)!r}\n"
    shown = parts(sighting(testSource=source).body(), "fence")[1]
    assert ast.dump(ast.parse(shown)) == ast.dump(ast.parse(source))


@pytest.mark.parametrize("text", ["`" * 1200, "😀" * 1200, "@*" * 600], ids=["ticks", "emoji", "escapes"])
def test_a_huge_report_fits_and_keeps_every_section(text):
    seen = saying(text, times=25)
    assert len(seen.body().encode("utf-16-le")) < 2 * 60_000
    assert len(seen.title()) <= 256
    assert headings(seen.body()) == SECTIONS


def test_three_hundred_steps_are_all_listed():
    steps = [{"id": str(number), "source": f"click({number})", "kept": True} for number in range(1, 301)]
    assert "\n300. `click(300)`\n" in sighting(steps=steps).body()


def test_the_token_is_not_in_an_issue_although_the_run_did_not_know_it():
    seen = saying(f"echo {TOKEN}")
    assert TOKEN not in seen.title() + seen.body()


def test_a_workflow_run_is_linked(monkeypatch):
    for name, value in {"SERVER_URL": "https://host.invalid", "REPOSITORY": "a/b", "RUN_ID": "7"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert "(https://host.invalid/a/b/actions/runs/7)" in sighting().body()


def test_an_error_names_its_step_by_the_number_in_the_list():
    reply = {"kind": "http_error", "message": "500 from POST /a", "stepId": "save", "selector": "#save"}
    assert "`500 from POST /a`, after step 4 on `#save`." in sighting(anomalies=[reply]).body()
    body = sighting(anomalies=[reply], setup=['goto("/login")']).body()
    assert '\n1. `goto("/login")` (setup)\n2. ' in body
    assert '\n5. `locator("#save").click()`\n' in body
    assert "after step 5 on `#save`." in body


def test_a_selector_reads_and_can_be_searched_for_as_it_was_written():
    seen = sighting(
        seam="internal:role=row >> internal:text=Pay",
        signature={"code": "X", "facts": {"selector": "#total"}},
    )
    assert "Acted on last: `role=row >> text=Pay`" in seen.body()
    assert seen.title().endswith("(selector: #total)")


def test_an_unconfirmed_run_says_so_and_shows_the_shortest_steps_as_a_lead():
    steps = [{"id": name, "source": f"{name}()", "kept": True} for name in ("open", "type", "save")]
    body = sighting(
        status="unconfirmed", control="none", message="m", steps=steps, shortestStepIds=["open", "save"]
    ).body()
    assert "not seen to pass" in body
    assert "verified" not in body.lower()
    lead = body.partition("## Shortest failing steps")[2].partition("## Test")[0]
    assert parts(lead, "code_inline") == ["open()", "save()"]
    assert "Shortest" not in sighting(steps=steps, shortestStepIds=["open"]).body()


def test_the_revisions_are_shown_and_a_commits_text_stays_text():
    subject, name = "Fix #1 for @octocat `x` <b>", "src/*a*](b).py"
    files = [name, *(f"{number}.py" for number in range(5000))]
    seen = sighting(
        goodRevision="a" * 40, firstBadRevision="b" * 40, firstBadSubject=subject, firstBadFiles=files
    )
    for text in (seen.body(), seen.news()):
        assert {"a" * 40, "b" * 40, subject, name} <= set(parts(text, "code_inline"))
        assert "and 4981 more" in text
