"""The commands that are built for Docker and Podman. A script stands in for the client: no engine is asked."""

import csv
import json
import os
import sys

import pytest

from pytest_reproseed.extras.bundle.reading import open_bundle
from pytest_reproseed.extras.bundle.workspace import ReplayOptions, opened_workspace
from pytest_reproseed.extras.processes import Ending
from pytest_reproseed.extras.sandbox.box import Sandbox, check
from pytest_reproseed.extras.sandbox.model import MIB, Limits, SandboxError
from tests.extras.bundle.rig import draft_of

CLIENT = """#!{python} -IS
import json, sys, time
with open({log!r}, "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
if sys.argv[1] == "image":
    print("sha256:" + sys.argv[-1])
elif sys.argv[1] == "info":
    print({info!r}.get(sys.argv[-1].strip("{{.}}"), ""))
elif sys.argv[1] == "container":
    print({state!r})
elif sys.argv[-1] == "forever":
    time.sleep(600)
"""


@pytest.fixture
def engine(tmp_path, monkeypatch):
    def install(name="docker", info=None, **state):
        state = json.dumps({"Status": "exited", "ExitCode": 3, **state})
        (tmp_path / name).write_text(
            CLIENT.format(python=sys.executable, log=str(tmp_path / "log"), state=state, info=info or {})
        )
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("REPROSEED_SANDBOX", name)
        return lambda: [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]

    return install


@pytest.mark.parametrize("name", ["docker", "podman"])
def test_the_container_is_locked_down_and_removed(name, engine, tmp_path):
    calls = engine(name)
    with Sandbox() as box:
        limits = Limits(memory_bytes=64 * MIB, processes=9)
        ran = box.run(["npm", "test"], limits=limits, mounts={"/in": tmp_path / "a,b"})
    *_, run, _, removal = calls()
    for flags in (
        "--network none",
        "--read-only",
        "--cap-drop ALL",
        "--security-opt no-new-privileges --security-opt label=disable",
        f"--memory {64 * MIB} --memory-swap {64 * MIB}",
        "--cpus 1.0 --pids-limit 9",
        "--tmpfs /tmp:rw,noexec,nosuid,size=",
        "--env HTTPS_PROXY= ",
        "--entrypoint env sha256:node:20-slim -i /bin/sh",
    ):
        assert flags in " ".join(run)
    assert not run[run.index("--user") + 1].startswith("0:")
    assert run[-2:] == ["npm", "test"]
    mounts = list(csv.reader(run[at + 1] for at, word in enumerate(run) if word == "--mount"))
    assert [row[2] for row in mounts if "readonly" not in row] == ["target=/workspace", "target=/results"]
    assert mounts[-1] == ["type=bind", f"source={tmp_path}/a,b", "target=/in", "readonly"]
    assert removal == ["rm", "--force", "--volumes", run[2]]
    assert ran.exit_code == 3
    assert ran.boundary.backend == f"{name}, image sha256:node:20-slim"


def test_installing_has_only_the_proxy_and_it_brings_pytest(engine):
    calls = engine(ExitCode=0)
    with Sandbox(packages=["pytest"]) as box:
        assert box.install().problem is None
    venv, pip = (call for call in calls() if call[0] == "run")
    assert venv[-1] == "/sandbox/venv"
    assert pip[-1] == f"pytest=={pytest.__version__}"
    assert "--network none" in " ".join(pip)
    assert "--read-only" in pip
    assert any(word.endswith("target=/sandbox/proxy,readonly") for word in pip)


def test_rootless_docker_runs_as_the_user_that_owns_the_files(engine, monkeypatch):
    rootless = {"SecurityOptions": "[name=seccomp,profile=builtin name=rootless]", "CgroupDriver": "systemd"}
    calls = engine(info=rootless)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with Sandbox() as box:
        box.run(["true"])
    assert "--user 0:0" in " ".join(next(call for call in calls() if call[0] == "run"))
    engine(info=rootless | {"CgroupDriver": "none"})
    assert "would ignore the limits" in check().problem


def test_a_command_needs_no_browser_and_no_pins_because_its_author_had_them(engine, tmp_path):
    draft_of("true").write(tmp_path / "bundle")
    bundle = open_bundle(tmp_path / "bundle")
    bundle.environment.packages = {"playwright": "1", "pyyaml": "6"}
    calls = engine(ExitCode=0)
    with opened_workspace(bundle, ".") as workspace:
        workspace.install(ReplayOptions())
    assert [call for call in calls() if call[0] == "run"][-1][-2:] == [
        "install",
        f"pytest=={pytest.__version__}",
    ]


def test_a_container_that_runs_too_long_is_removed(engine):
    calls = engine()
    with Sandbox() as box:
        assert box.run(["forever"], limits=Limits(seconds=0.2)).ending is Ending.TIME_LIMIT
    assert calls()[-1][:2] == ["rm", "--force"]


def test_the_engines_failures_are_not_the_commands(engine):
    engine(OOMKilled=True)
    with Sandbox() as box:
        assert box.run(["true"]).ending is Ending.MEMORY_LIMIT
    engine(Status="created")
    with Sandbox() as box, pytest.raises(SandboxError, match="did not run the container"):
        box.run(["true"])


def test_a_missing_or_unknown_back_end_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("REPROSEED_SANDBOX", "podman")
    assert "podman is not installed" in check().problem
    monkeypatch.setenv("REPROSEED_SANDBOX", "none")
    assert "Set it to bubblewrap, docker or podman" in check().problem
