import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pytest_reproseed import cli
from pytest_reproseed.extras.bundle import snapshot
from pytest_reproseed.scrub import secret_values
from tests.extras.agent.model_api import ModelApi, script
from tests.project import Project, Ran

PROGRAMS = Path(__file__).with_name("programs")
DUMMY_KEY = "dummy-key-0123456789"


class Repo(Project):
    """A git repository with an agent in it. `agent` runs our command in this process, which is quicker."""

    def __init__(self, path, api, capfd):
        super().__init__(path)
        self.api, self._capfd = api, capfd
        shutil.copy(PROGRAMS / "plain_agent.py", path / "agent.py")
        self.write("src/gen/types.py", "GENERATED = 1\n")
        self.write("notes.txt", "first\n")
        self.write(".gitignore", "__pycache__/\n.pytest_cache/\nbuild/\n")
        self.git("init", "-q", "-b", "trunk")
        self.commit()

    def git(self, *args):
        return subprocess.run(
            ["git", *args], cwd=self.path, check=True, capture_output=True, text=True
        ).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Work")

    def agent(self, *args, env=None, cwd="."):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.path / cwd)
            # Each command starts out knowing no secret, as a new process does.
            patch.setattr(secret_values, "_remembered", set())
            # Asking node and npm for their versions would take most of each test's time.
            patch.setattr(snapshot, "version_of", lambda program: None)
            for name, value in (self.env | (env or {})).items():
                patch.setenv(name, value)
            self._capfd.readouterr()
            try:
                code = cli.main(["agent", *map(str, args)])
            except SystemExit as exit_:
                code = exit_.code
        ran = Ran(code, *self._capfd.readouterr())
        print(f"$ reproseed agent {args}\n{ran.output}")
        return ran

    def json(self, *args, **options):
        return json.loads(self.agent(*args, "--json", **options).stdout)

    def record(self, *replies, name="run", command=("python", "-S", "agent.py", "Do the task."), **options):
        if replies:
            self.api.brain = script(*replies)
        return self.agent("record", "--name", name, "--upstream", self.api.url, "--", *command, **options)

    def save(self, *assertions, name="run"):
        flags = [word for assertion in assertions for word in ("--assertion", assertion)]
        assert self.agent("save", name, "--title", "It goes wrong", *flags).code == 0

    def settings(self, **keys):
        self.write("agent_runs/settings.yaml", json.dumps(keys))

    def stored(self):
        """All that we wrote into the project."""
        files = [path for name in (".reproseed", "agent_runs") for path in (self.path / name).rglob("*")]
        return "\n".join(path.read_text(errors="replace") for path in files if path.is_file())


@pytest.fixture
def api():
    running = ModelApi()
    yield running
    running.stop()


@pytest.fixture
def scratch(monkeypatch):
    """Where temporary folders go. Its path is short, as a Unix socket needs."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)


@pytest.fixture
def make_repo(tmp_path, api, capfd, scratch, monkeypatch):
    """No test can reach a provider: the keys are dummies, and even the default upstream is the stand-in."""
    for name in list(os.environ):
        if name.startswith(
            ("ANTHROPIC_", "OPENAI_", "CLAUDE", "AIDER_", "AGENT_", "GIT_", "CODEX_", "REPROSEED_TRUST")
        ):
            monkeypatch.delenv(name)
    variables = {
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), DUMMY_KEY),
        **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "Test"),
        **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "test@example.com"),
        "ANTHROPIC_BASE_URL": api.url,
        "OPENAI_BASE_URL": f"{api.url}/v1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return lambda name: Repo(tmp_path / name, api, capfd)


@pytest.fixture
def repo(make_repo):
    return make_repo("project")
