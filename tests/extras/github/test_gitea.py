"""The life of an issue on a real server that we did not write. It runs only if `gitea` is on PATH."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from pytest_reproseed.extras.github.api import Api, RepositoryIssues
from pytest_reproseed.extras.github.markdown import Marked
from pytest_reproseed.extras.github.tracker import IssueTracker
from tests.extras.github.rig import sighting
from tests.extras.github.test_text import PIECES, saying
from tests.project import eventually, is_listening

GITEA = shutil.which("gitea")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not GITEA, reason="gitea is not on PATH")]

REPO = "filer/shop"
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = 5
"""


@pytest.fixture
def gitea(monkeypatch):
    """A client of its API, with one repository and a second user."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Gitea is not to be run as root, and nobody else can enter root's tmp_path.
    user = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as home:
        settings = Path(home, "app.ini")
        settings.write_text(SETTINGS.format(port=port))
        for path in (home, settings) if user else ():
            shutil.chown(path, "nobody")
        command = [GITEA, "--work-path", home, "--config", settings]
        options = {"cwd": home, "env": {"HOME": home, "PATH": os.environ["PATH"]}, "text": True, **user}

        def run(words):
            return subprocess.check_output([*command, *words.split()], **options)

        run("migrate")
        for name in ("filer", "octocat"):
            run(
                f"admin user create --username {name} --email {name}@example.com --random-password --must-change-password=false"
            )

        def new_token(name, scope):
            flags = f"--username {name} --token-name {scope} --scopes {scope} --raw"
            return run(f"admin user generate-access-token {flags}").split()[-1]

        token = new_token("filer", "all")
        url = f"http://127.0.0.1:{port}/api/v1"
        monkeypatch.setenv("GITHUB_API_URL", url)
        monkeypatch.setenv("GITHUB_TOKEN", token)
        headers = {"Authorization": f"token {token}"}
        with (
            subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, **options) as server,
            httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client,
        ):
            try:
                eventually(lambda: is_listening(port))
                client.post("/user/repos", json={"name": "shop", "auto_init": True}).raise_for_status()
                monkeypatch.setenv("GITHUB_SHA", client.get(f"/repos/{REPO}/commits").json()[0]["sha"])
                client.new_token = new_token
                yield client
            finally:
                server.kill()


def test_an_issue_is_created_updated_closed_and_reopened(gitea, served, app):
    def issue():
        found = gitea.get(f"/repos/{REPO}/issues/1").json()
        return found["state"], Marked(found["body"]).tally.count, found["comments"]

    served.scenario()
    assert served.minimize("--reproseed-github", REPO).says("Created issue 1")
    assert issue() == ("open", 1, 0)
    for number in range(11):
        gitea.post(f"/repos/{REPO}/issues", json={"title": f"Other {number}"}).raise_for_status()
    again = ("report", *served.path.glob(".reproseed/runs/*/"), "--github", REPO)
    assert served.reproseed(*again).says("is on issue 1 already")
    assert served.minimize("--reproseed-github", REPO).says("Updated issue 1")
    assert issue() == ("open", 2, 1)
    app.fixed = True
    close = ("--reproseed-github", REPO, "--reproseed-github-close")
    aside = gitea.post(f"/repos/{REPO}/contents/new", json={"content": "", "new_branch": "aside"}).json()
    for env, why in [
        ({"GITHUB_SHA": "e2" * 20}, "Push that commit"),
        ({"GITHUB_SHA": aside["commit"]["sha"]}, "which is not on the default branch"),
        ({"GITHUB_TOKEN": gitea.new_token("filer", "write:issue")}, "`contents: read`"),
    ]:
        assert served.pytest(*close, env=env).says(why)
    assert served.pytest(*close).says("Closed issue 1")
    assert issue() == ("closed", 2, 2)
    old = served.write("old/report.json", json.dumps(served.report() | {"startedAt": "2020-01-01T00:00:00Z"}))
    assert served.reproseed("report", old, "--github", REPO).says("Left issue 1 closed")
    app.fixed = False
    assert served.minimize("--reproseed-github", REPO).says("Reopened issue 1")
    assert issue() == ("open", 3, 3)
    assert gitea.get(f"/repos/{REPO}/issues", params={"state": "all"}).headers["x-total-count"] == "12"


def test_a_token_for_issues_alone_knows_its_own_issue_and_a_strangers_is_passed_over(gitea):
    def file(token, day):
        with closing(Api(str(gitea.base_url), token)) as api:
            return IssueTracker(RepositoryIssues(api, REPO)).file(sighting(day)).issue.number

    narrow, owner = gitea.new_token("octocat", "write:issue"), os.environ["GITHUB_TOKEN"]
    gitea.post(f"/repos/{REPO}/issues", json={"title": "Other"}).raise_for_status()
    assert [file(narrow, 1), file(narrow, 2)] == [2, 2]
    gitea.post(f"/repos/{REPO}/issues", json={"title": "Newer"}).raise_for_status()
    assert [file(narrow, 3), file(owner, 4), file(owner, 5)] == [2, 4, 4]
    gitea.put(f"/repos/{REPO}/collaborators/octocat", json={"permission": "write"}).raise_for_status()
    assert file(owner, 6) == 2


def test_its_renderer_links_nothing_in_the_text_of_an_app(gitea):
    def links(text):
        data = {"Text": text, "Mode": "comment", "Context": f"/{REPO}"}
        return gitea.post(f"/repos/{REPO}/markup", json=data).raise_for_status().text.count("<a ")

    gitea.post(f"/repos/{REPO}/issues", json={"title": "Other"}).raise_for_status()
    assert links("@octocat #1") == 2
    with closing(Api.from_environment()) as api:
        filed = IssueTracker(RepositoryIssues(api, REPO)).file(saying(" ".join(["#1", *PIECES])))
    assert links(filed.issue.body) == 0
    assert gitea.get(f"/repos/{REPO}/issues/1/timeline").json() in ([], None)
