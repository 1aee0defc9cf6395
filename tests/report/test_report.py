import html

import pytest
from playwright.sync_api import Error

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.engine.events import Evaluated, NoReplay, Pace, Phase
from pytest_reproseed.engine.ledger import Limits
from pytest_reproseed.engine.outcome import Bug
from pytest_reproseed.engine.result import Status
from pytest_reproseed.files import write_atomically
from pytest_reproseed.pipeline.reporting import Remarks, report_of
from pytest_reproseed.provoke.diagnosis import patience
from pytest_reproseed.report.model import Report, SignatureRecord, StepRecord
from pytest_reproseed.report.page import page_of
from pytest_reproseed.report.step_summary import MOST_BYTES, step_summary
from pytest_reproseed.report.summary import flags_to_repeat, groups_summary, kept_steps, summary
from pytest_reproseed.runtime.faults import StretchedTimers
from pytest_reproseed.scenario.replay import _mishap
from pytest_reproseed.subject.protocol import StepSpan
from tests.provoke.fakes import FAILED, PASSED, FakeSubject, exchange, replay


@pytest.mark.parametrize("credential", ["dummy-secret", 'dummy"secret\\1'])
def test_a_credential_that_the_app_echoes_is_not_written(tmp_path, monkeypatch, credential):
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", credential)
    signature = SignatureRecord(code="X", facts={"actual": f"got {credential}"})
    Report(node_id="n", status=Status.ERROR, message=f"It gave {signature}", signature=signature).write(
        tmp_path
    )
    text = (tmp_path / "report.json").read_text()
    assert "secret" not in text
    assert text.count("<credential>") == 2


def test_text_from_an_app_cannot_steer_the_terminal():
    hostile = "\x1b[2J\x07\u202e"
    step = StepRecord(id=hostile, source=hostile, kept=True)
    report = Report(
        node_id="n", status=Status.VERIFIED, message=f"a\n{hostile}", steps=[step], warnings=[hostile]
    )
    assert all(line.isprintable() for line in summary(report, {}, 80))


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "report.json").write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_atomically(path, "\ud800")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("report.json", "old")]


def test_text_from_an_app_stays_inside_the_step_summarys_code_blocks():
    hostile = "\n```\n`````\n@octocat <img src=x>\n</details>"
    report = Report(node_id=hostile, status=Status.VERIFIED, message=hostile, test_source=hostile)
    outside, fence = [], ""
    for line in step_summary([(report, {})], MOST_BYTES).decode().splitlines():
        if fence:
            closes = set(line.strip()) == {"`"} and len(line.strip()) >= len(fence)
            fence = "" if closes else fence
        elif line.startswith("```"):
            fence = line.rstrip("abcdefghijklmnopqrstuvwxyz")
        elif line:
            outside.append(line)
    assert outside == ["## reproseed: 1 of 1 verified", "<details><summary>The test</summary>", "</details>"]


def test_the_step_summary_keeps_to_its_room_by_leaving_out_whole_runs():
    runs = [(Report(node_id=f"n{n}", status=Status.ERROR, message="x" * 400), {}) for n in range(5)]
    text = step_summary(runs, 1200)
    assert (len(text) <= 1200, text.count(b"```"), text.endswith(b"lack of room.\n")) == (True, 4, True)
    assert step_summary(runs, 10) == b""


@pytest.mark.parametrize("status", [Status.VERIFIED, Status.UNCONFIRMED, Status.INTERRUPTED])
def test_only_a_finished_run_vouches_for_what_it_removed(status):
    report = Report(node_id="n", status=status, message="", steps=[StepRecord(id="a", source="", kept=False)])
    assert ("fails the same way" in " ".join(summary(report, {}, 200))) == (status is not Status.INTERRUPTED)


def replays_of(world):
    replays = FakeSubject(world, size=2).replays()
    replays.ledger.bug = Bug(FAILED.signature)
    return replays


def reported(replays, status=Status.VERIFIED):
    return report_of("n", replays, replays.ledger.result(status, ""), Remarks())


@pytest.mark.parametrize(
    ("limits", "flag"),
    [
        (Limits(50, 1e9), "--reproseed-max-replays=100"),
        (Limits(1, 1e9), "--reproseed-max-replays=80"),
        (Limits(1000, 200.2), "--reproseed-max-seconds=401"),
    ],
    ids=["replays", "far too few replays", "seconds"],
)
def test_the_next_command_raises_the_limit_that_ran_out(limits, flag):
    replays = replays_of(lambda asked: replay())
    replays.ledger.limits = limits
    result = replays.ledger.conclude(lambda: [replays.run(Phase.SEARCH, (0,)) for _ in range(300)])
    report = report_of("n", replays, result, Remarks()).redacted()
    assert f"Next:     pytest n --reproseed-minimize --reproseed-resume {flag}" in summary(report, {}, 40)
    # The budget may also run out after the verdict, in the replay for the artifacts.
    assert reported(replays).budget is None


def test_a_proof_with_time_skipped_is_reported_as_part_of_the_search():
    replays = replays_of(lambda asked: replay(outcome=FAILED))
    for pace, unreplayed in [(Pace.SKIPPING, (1,)), (Pace.SKIPPING, None), (Pace.ALONE, ())]:
        replays.ledger.replay(Phase.PROOF, (0,), pace=pace)
        if unreplayed is not None:
            replays.ledger.events.append(Evaluated(Phase.PROOF, unreplayed, NoReplay.DEPENDENCY))
    report = reported(replays)
    assert [record.phase for record in report.replays] == [Phase.SEARCH, Phase.SEARCH, Phase.PROOF]
    assert [record.phase for record in report.unreplayed] == [Phase.SEARCH, Phase.PROOF]
    assert "The proof and the verification ran in real time." in report.notes[0]


def test_the_timelines_have_what_the_test_raced_with_and_the_replay_that_waited():
    activities = [
        Activity("timer", "the timer that was over in time", 1.1, 1.2),
        Activity("timer", "the timer that came late", 1.5, 2.5),
        Activity("animation", "the animation that never ended", 2.5, float("inf")),
    ]

    def world(asked):
        spans = [StepSpan(0, 1, 2), StepSpan(1, 2, 3)]
        return replay(
            outcome=PASSED if asked.treatment else FAILED, spans=spans, ended=3, activities=activities
        )

    replays = replays_of(world)
    replays.ledger.best = steps = (0, 1, replays.add(StretchedTimers(700)))
    replays.run(Phase.CONTROL, steps, treatment=patience(FAILED.signature))
    replays.run(Phase.VERIFY, steps)
    failing, passing = reported(replays).timelines
    assert [(shown.kind, shown.began_ms, shown.ended_ms, shown.slowed) for shown in failing.activities] == [
        ("timer", 500, 1500, True),
        ("animation", 1500, None, False),
    ]
    assert (failing.patient, passing.patient) == (False, True)


def test_a_held_request_is_told_from_a_held_answer():
    exchanges = [
        exchange("POST /early", 1, 2.1, faulted=True, forwarded=2, answered=2.1),
        exchange("POST /never", 1.1, None, faulted=True),
        exchange("POST /late", 1.2, 2, faulted=True, answered=1.3),
    ]
    replays = replays_of(lambda asked: replay(*exchanges, outcome=FAILED, ended=3))
    replays.run(Phase.VERIFY, (0, 1))
    (timeline,) = reported(replays).timelines
    assert [(request.fault, request.forwarded_ms) for request in timeline.requests] == [
        ("held-request", 1000),
        ("held-request", None),
        ("held", None),
    ]


def test_a_long_loop_that_was_cut_gives_the_number_of_its_rounds():
    steps = [StepRecord(id="4", source="for n in range(100):", kept=True)]
    steps += [StepRecord(id=f"4[{n}]", source=f"n = {n}", kept=n < 60) for n in range(100)]
    report = Report(node_id="n", status=Status.VERIFIED, message="", steps=steps)
    assert kept_steps(report)[0].source == "for n in [...]:  # 60 of 100 rounds"
    told = [line for line in summary(report, {}, 80) if "4[" in line]
    assert told == ["  4[60 rounds]", "Removed:  4[40 rounds] (it fails the same way without them)"]


def test_a_step_whose_element_never_came_does_not_blame_the_timeout_that_we_cut():
    error = Error('Locator.click: Timeout 1ms exceeded.\nCall log:\n  - waiting for locator("#pay")')
    assert _mishap(error, gave_up=True).text == (
        'Locator.click: the element never became ready (waiting for locator("#pay"))'
    )


@pytest.mark.parametrize("status", [Status.UNCONFIRMED, Status.INTERRUPTED])
def test_the_commands_on_the_page_repeat_the_flags_without_their_secrets(status):
    flags = flags_to_repeat(["--base-url=http://localhost:1", "--reproseed-minimize", "--password=k2 w7z4"])
    page = page_of(Report(node_id="a.py", status=status, message=""), flags=flags)
    shown = "pytest a.py --base-url=http://localhost:1 '--password=<redacted>' --reproseed-minimize"
    assert shown in html.unescape(page)


def test_a_locator_is_shown_without_playwrights_prefix_and_recorded_with_it():
    signature = SignatureRecord(code="X", facts={"locator": "internal:testid=a >> internal:role=b"})
    report = Report(node_id="a.py", status=Status.ERROR, message="", signature=signature, fingerprint="f")
    shown = "\n".join([*summary(report, {}, 200), *groups_summary([report, report])])
    assert shown.count('"testid=a >> role=b"') == 2
    assert report.signature.facts["locator"].startswith("internal:")
