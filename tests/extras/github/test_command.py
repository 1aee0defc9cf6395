"""`reproseed report`."""

import json

import pytest

from pytest_reproseed.cli import main
from tests.extras.github.fake import REPO, answering
from tests.extras.github.rig import DATA, FINGERPRINT, SAMPLE, parts


@pytest.fixture
def report(capsys):
    return lambda *args: (main(["report", *map(str, args)]), *capsys.readouterr())


def test_a_version_1_report_is_printed_and_nothing_is_sent(github, report):
    code, out, _ = report(SAMPLE)
    assert (code, github.calls) == (0, [])
    assert out.startswith(f"<!-- reproseed-fingerprint: {FINGERPRINT} -->\n")
    assert '\n4. `locator("#save").click()`\n' in out
    assert DATA["testPath"] in parts(out, "code_inline")
    assert report(SAMPLE / "report.json")[1] == out


def test_the_test_that_a_report_holds_is_printed(project, report):
    source = "def test_it():\n    assert actual == 1\n"
    path = project.write("run/report.json", json.dumps(DATA | {"testSource": source}))
    assert parts(report(path)[1], "fence")[1] == source


def test_the_page_stands_for_its_run(project, report):
    project.write("run/report.json", json.dumps(DATA))
    assert FINGERPRINT in report(project.write("run/report.html", "<!doctype html>"))[1]


def test_a_report_cannot_have_another_file_printed(project, report):
    project.write("private.txt", "Not for an issue")
    path = project.write("run/report.json", json.dumps(DATA | {"testPath": "../private.txt"}))
    assert "Not for an issue" not in report(path)[1]


def test_a_dry_run_says_what_would_happen_and_changes_nothing(github, project, report):
    assert report(SAMPLE, "--github", REPO, "--dry-run")[1].endswith("Would create an issue.\n")
    assert report(SAMPLE, "--github", REPO)[1] == f"Created issue 1. {github.issues[1]['html_url']}\n"
    other = project.write("run/report.json", json.dumps(DATA | {"elapsedMs": 1}))
    said = json.loads(report(other, "--github", REPO, "--dry-run", "--json")[1])
    assert (said["action"], said["issue"], said["count"], said["dryRun"]) == ("updated", 1, 2, True)
    assert github.writes == ["POST /"]


def test_runs_of_one_bug_that_are_filed_together_count_once(github, report):
    assert report(SAMPLE, SAMPLE, "--github", REPO)[0] == 0
    assert github.writes == ["POST /"]


def test_a_copy_of_a_run_that_was_filed_is_not_counted_again(github, project, report):
    report(SAMPLE, "--github", REPO)
    copy = project.write("downloaded/report.json", json.dumps(DATA))
    code, out, _ = report(copy, "--github", REPO)
    assert (code, github.writes) == (0, ["POST /"])
    assert out.startswith("Nothing to do: this run is on issue 1 already.")


def test_a_run_that_does_not_say_where_it_was_made_reopens_nothing(github, project, report):
    report(SAMPLE, "--github", REPO)
    github.issues[1].update(state="closed", state_reason="completed")
    other = project.write("run/report.json", json.dumps(DATA | {"elapsedMs": 1}))
    assert report(other, "--github", REPO)[1].startswith("Left issue 1 closed: this run does not say where")


def test_without_a_token_nothing_is_contacted(github, report, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    code, _, err = report(SAMPLE, "--github", REPO)
    assert (code, err.count("\n")) == (1, 1)
    assert "GITHUB_TOKEN is not set" in err
    code, out, _ = report(SAMPLE, "--github", REPO, "--dry-run")
    assert (code, "## Steps" in out, github.calls) == (0, True, [])


def test_a_refusal_is_one_line_and_holds_up_no_other_run(github, project, report):
    second = project.write("run/report.json", json.dumps(DATA | {"fingerprint": "0" * 64}))
    github.once("POST /", answering(410, "Issues are disabled for this repo"))
    code, out, err = report(SAMPLE, second, "--github", REPO)
    assert (code, err.count("\n")) == (1, 1)
    assert "Issues are disabled" in err
    assert out.startswith("Created issue 1.")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("other.txt", "", "no such file"),
        ("one/report.json", "{}", "holds runs and is not one"),
        ("report.json", "{", "is not JSON"),
        ("report.json", b"\xff\xfe\x00", "is not JSON"),
        ("report.json", "[]", "not a report of ours"),
        ("report.json", json.dumps(DATA | {"status": "fine"}), "(status: "),
        ("report.json", '{"formatVersion": 2}', "Upgrade"),
        ("report.json/x", "", "cannot be read"),
    ],
)
def test_a_bad_folder_is_one_line(project, report, name, content, said):
    project.write(f"run/{name}", content)
    code, out, err = report(project.path / "run")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert said in err
