"""The command as users run it, with a fake GitHub and local repositories."""

import hashlib
import io
import json
import os
import shlex
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from pytest_reproseed import cli
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.reading import Damaged, open_bundle
from pytest_reproseed.extras.bundle.workspace import ReplayOptions, Verdict
from pytest_reproseed.extras.from_issue.bundled import checks, json_schema, replay
from tests.extras.bundle.rig import TOKEN
from tests.extras.from_issue.slugs import BUGGY, FIXED, SYMPTOM, TEST, commit, git, having, repository
from tests.extras.github.fake import REPO, FakeGitHub

SAMPLE = Path(__file__).parents[2] / "samples" / "candidate-v1.zip"
GIVEN = ("--candidate-file", "candidate.py", "--expected-symptom", SYMPTOM)
GENERATOR = f"""
import json, sys
request = json.load(sys.stdin)
with open("requests.jsonl", "a") as log:
    print(json.dumps(request), file=log)
test = {TEST!r} if request["feedback"] else {TEST.replace("Alpha  Beta", "Alpha Beta")!r}
print(json.dumps({{"test_content": test, "expected_symptom": {SYMPTOM!r}, "rationale": "Two spaces."}}))
"""


@pytest.fixture(autouse=True)
def _no_real_services(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)


def reported(ran):
    report = json.loads(ran.stdout)
    jsonschema.validate(report, json_schema())
    return report


def test_from_an_issue_through_a_generator_to_a_replay(project, tmp_path):
    origin = repository(tmp_path / "server" / f"{REPO}.git")
    project.write("generator.py", GENERATOR)
    with FakeGitHub() as github:
        github.add("slug() doubles separators", "Two spaces give two dashes.")
        project.env |= {**github.env, "GITHUB_SERVER_URL": (tmp_path / "server").as_uri()}
        ran = project.reproseed(
            *(
                "from-issue",
                f"https://github.com/{REPO}/issues/1",
                "--commit",
                "buggy",
                "--fixed-commit",
                "HEAD",
            ),
            *("--generator-command", shlex.join([sys.executable, "generator.py"])),
            *("--attempts", 3, "--runs", 2, "--json"),
        )
    report = reported(ran)
    assert (ran.code, report["claim"], github.writes) == (0, "differential_reproduction", [])
    assert report["base"]["commit"] == git(origin, "rev-parse", "buggy")
    assert [attempt["claim"] for attempt in report["attempts"]] == ["collected", "differential_reproduction"]
    assert "no network" in report["sandbox"]["isolation"]
    first, second = map(json.loads, (project.path / "requests.jsonl").read_text().splitlines())
    assert first["issue"]["body"] == "Two spaces give two dashes."
    assert first["source"]["files"][0]["content"] == BUGGY
    assert second["feedback"][0]["reason"] == "passes_on_base"

    git(origin, "apply", project.path / report["patch"])
    assert git(origin, "status", "--porcelain", "-uall") == "?? tests/reproseed/test_issue_1.py"
    bundle = open_bundle(project.path / report["bundle"])
    assert not any(b"dummy-in-dotenv" in content for content in bundle.files.values())
    replayed = project.reproseed("replay", report["bundle"])
    assert replayed.code == 0
    assert replayed.says("differential_reproduction again")


def test_a_rejection_is_named_exits_1_and_leaves_the_clone_alone(project, tmp_path):
    clone = repository(tmp_path / "clone")
    project.write("candidate.py", TEST)
    ran = project.reproseed("from-issue", "--repo", clone, *GIVEN, "-o", "out.zip")
    assert ran.code == 1
    assert ran.says("claim collected reason passes_on_base")
    assert not ran.says("reproseed replay")
    assert git(clone, "status", "--porcelain", "--ignored") == ""
    assert "no failure to reproduce" in open_bundle(project.path / "out.zip").manifest.obstacle


def test_a_test_that_fails_on_the_fix_too_exits_1_and_does_not_replay(project, tmp_path):
    clone = repository(tmp_path / "clone")
    project.write("candidate.py", TEST.replace("alpha-beta", "alpha_beta"))
    commits = ("--commit", "buggy", "--fixed-commit", "fixed", "--runs", 2)
    ran = project.reproseed("from-issue", "--repo", clone, *GIVEN, *commits, "-o", "out")
    assert ran.code == 1
    assert ran.says("claim repeatable_base_failure reason not_passing_on_fix")
    assert not ran.says("reproseed replay")
    assert replay(open_bundle(project.path / "out"), ReplayOptions()).verdict is Verdict.ERROR


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (GIVEN, "Give the URL"),
        (("--repo", ".", *GIVEN[:2]), "needs --expected-symptom"),
        (("--repo", ".", *GIVEN, "--runs", "1"), "from 2 to 10"),
        (("--repo", ".", *GIVEN, "--runs", "11"), "from 2 to 10"),
        (("--repo", ".", *GIVEN, "--model", "m"), "--model goes with --provider"),
        (("--repo", ".", *GIVEN[:3], "Error"), "almost any failure"),
        (("--repo", ".", "--candidate-file", "absent.py", *GIVEN[2:]), "absent.py cannot be read"),
        (("--repo", ".", "--generator-command", "./absent"), "is not a program"),
        (("--repo", ".", "--generator-command", "cat", "--pass-env", "ABSENT"), "ABSENT is not"),
        (("--repo", ".", "--provider", "anthropic"), "ANTHROPIC_API_KEY"),
        (("--repo", "src", *GIVEN), "top folder"),
        (("--repo", ".", *GIVEN, "--commit", "absent"), "has no commit 'absent'"),
        (("--repo", ".", *GIVEN, "--fixed-commit", "fixed"), "the same files"),
        (("--repo", ".", *GIVEN, "-o", "src"), "src exists"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_line(words, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(repository(tmp_path))
    Path("candidate.py").write_text(TEST)
    assert cli.main(["from-issue", *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
    assert not Path(".reproseed").exists()


@pytest.mark.parametrize("words", [(), (*GIVEN, "--provider", "openai")])
def test_exactly_one_source_is_needed_though_there_is_a_key(words, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-provider-key-93ab")
    with pytest.raises(SystemExit, match="1"):
        cli.main(["from-issue", "--repo", ".", *words])
    assert "--provider" in capsys.readouterr().err


def altered(name, change):
    """As someone would who also writes new hashes."""
    bundle = open_bundle(SAMPLE)
    return replace(bundle, files={**bundle.files, name: change(bundle.files[name])})


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("snapshot/src/slugs/__init__.py", lambda old: old + b"#", "is not the file of commit"),
        ("fixed/src/slugs/__init__.py", lambda old: old + b"#", "is not the file of commit"),
        ("trees.json", lambda old: old.replace(b'".env"', b'".other"'), "do not make up the tree"),
        ("candidate.patch", lambda old: old + b"diff --git a/setup.py b/setup.py\n", "Do not apply it"),
        ("report.json", lambda old: old.replace(b'"tests/reproseed/', b'"-pevil/'), "candidate.path"),
        ("report.json", lambda old: old.replace(b'"requiredRuns": 2', b'"requiredRuns": 0'), "requiredRuns"),
    ],
    ids=range(6),
)
def test_a_bundle_that_contradicts_itself_is_not_run(name, change, said):
    with pytest.raises(Damaged, match=said):
        replay(altered(name, change), ReplayOptions())
    assert next(checks(altered(name, change))).state.value == "FAIL"


def test_the_frozen_sample_is_judged_afresh():
    report = json.loads(open_bundle(SAMPLE).read("report.json"))
    jsonschema.validate(report, json_schema())
    other = altered("report.json", lambda old: old.replace(report["fingerprint"].encode(), b"0" * 64))
    replayed = replay(other, ReplayOptions())
    assert replayed.verdict is Verdict.NOT_REPRODUCED
    assert (replayed.details["claim"], replayed.details["fingerprint"]) == (
        report["claim"],
        report["fingerprint"],
    )


PARSE = {
    "1.14.0": "95a4f4469e37c57b5e924629ac99926f28bee7da59515dc5b8078c4c3e779249",
    "1.15.0": "a6d4e2c2f1fbde6717d28084a191a052950f758c0cbd83805357e6575c2b95c0",
}
DOCS = Path(__file__).parents[3] / "docs" / "from-issue.md"


def release(version, cache):
    """The source release from the package index that pip is set up for, kept between runs."""
    path = cache / f"parse-{version}.tar.gz"
    if not path.exists():
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "parse"]
        wanted = cache / f"{version}.txt"
        wanted.write_text(f"parse=={version} --hash=sha256:{PARSE[version]}")
        ran = subprocess.run(
            [*command, "--dest", cache, "-r", wanted], capture_output=True, text=True, check=False
        )
        if "from versions: none" in ran.stderr and not os.environ.get("CI"):
            pytest.skip("no package index answers, and the releases of `parse` come from one")
        assert ran.returncode == 0, ran.stderr
    assert hashlib.sha256(path.read_bytes()).hexdigest() == PARSE[version]
    with tarfile.open(fileobj=io.BytesIO(path.read_bytes())) as archive:
        files = [member for member in archive if member.isfile() and ".egg-info" not in member.name]
        return {
            member.name.partition("/")[2]: archive.extractfile(member).read().decode() for member in files
        }


@pytest.mark.parametrize("options", [["--no-install"], pytest.param([], marks=pytest.mark.slow)])
def test_the_real_parse_bug_is_a_differential_reproduction(options, project, tmp_path, pytestconfig):
    cache = pytestconfig.cache.mkdir("parse") if hasattr(pytestconfig, "cache") else tmp_path
    for version in PARSE:
        commit(tmp_path / "parse", release(version, cache), version)
    project.write("candidate.py", DOCS.read_text(encoding="utf-8").split("```py\n")[1].split("```")[0])
    ran = project.reproseed(
        *("from-issue", "--repo", tmp_path / "parse", "--commit", "1.14.0", "--fixed-commit", "1.15.0"),
        *("--candidate-file", "candidate.py", "--expected-symptom", "a hex field is read as binary"),
        *("--json", *options),
    )
    report = reported(ran)
    assert (ran.code, report["claim"], report["notes"]) == (0, "differential_reproduction", [])
    assert report["failure"].endswith("assert 0 == 2919")
    assert [run["outcome"] for run in report["runs"]] == ["failed"] * 3 + ["passed"] * 3


@pytest.mark.slow
def test_an_exception_of_its_own_and_a_token_in_the_test_are_pointed_out(project, tmp_path):
    project.write("candidate.py", having(f"slugs.slug('{TOKEN}')[99]"))
    words = ("--candidate-file", "candidate.py", "--expected-symptom", "IndexError", "--runs", "2")
    ran = project.reproseed("from-issue", "--repo", repository(tmp_path / "clone"), *words)
    assert ran.code == 1
    assert ran.says("fails_in_own_code")
    assert ran.says("Not redacted: candidate.py")
    assert (project.path / ".reproseed/.gitignore").read_text() == "*\n"


@pytest.mark.slow
def test_a_project_is_built_and_gets_its_dependencies(project, tmp_path):
    head = "import six\nfrom importlib.metadata import version\nVERSION = version('slugs')\n"
    pyproject = '[project]\nname = "slugs"\nversion = "1"\ndependencies = ["six"]\n'
    pyproject += '[tool.setuptools]\npackage-dir = {"" = "python"}\n'
    commit(
        tmp_path / "clone", {"pyproject.toml": pyproject, "python/slugs/__init__.py": head + BUGGY}, "buggy"
    )
    commit(tmp_path / "clone", {"python/slugs/__init__.py": head + FIXED}, "fixed")
    project.write("candidate.py", TEST)
    words = (
        "from-issue",
        "--repo",
        tmp_path / "clone",
        "--commit",
        "buggy",
        "--fixed-commit",
        "fixed",
        *GIVEN,
        "--json",
    )
    assert reported(project.reproseed(*words))["claim"] == "differential_reproduction"
    assert reported(project.reproseed(*words, "--no-install"))["rejection"]["reason"] == "import_error"


@pytest.mark.slow
def test_a_generator_that_leaks_its_key_gets_it_into_no_file(project, tmp_path):
    key = "dummy-provider-key-93ab"
    reply = {"test_content": having(f"slugs.slug('{key}')"), "expected_symptom": SYMPTOM, "rationale": key}
    project.write("reply.json", json.dumps(reply))
    words = ("--generator-command", "cat reply.json", "--pass-env", "MY_API_KEY", "-o", "out", "--json")
    ran = project.reproseed(
        "from-issue", "--repo", repository(tmp_path / "clone"), *words, env={"MY_API_KEY": key}
    )
    assert reported(ran)["rejection"]["reason"] == "policy_violation"
    assert key not in ran.output
    assert not any(key.encode() in content for content in open_bundle(project.path / "out").files.values())


def test_a_replay_gets_the_variables_that_were_given_or_refuses_them():
    # pytest itself reads this one, so its effect shows in the output.
    replayed = replay(open_bundle(SAMPLE), ReplayOptions(env={"PYTEST_ADDOPTS": "--no-such-flag"}))
    assert "--no-such-flag" in replayed.execution.stderr
    with pytest.raises(ReproseedError, match="--env cannot set PYTHONHASHSEED"):
        replay(open_bundle(SAMPLE), ReplayOptions(env={"PYTHONHASHSEED": "7"}))
