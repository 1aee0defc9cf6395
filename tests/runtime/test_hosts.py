"""Apps on other names for this machine, with their own certificates, and on Windows."""

import ssl
import subprocess
from types import SimpleNamespace

import pytest

from pytest_reproseed.runtime import processes
from tests.project import EMAIL, LAUNCHED, OPEN, SAVE
from tests.tiny_app import TinyApp


@pytest.mark.parametrize("host", ["acme.localhost", "0.0.0.0"])
def test_a_scenario_runs_on_any_name_for_this_machine(served, app, host):
    app.fixed = True
    served.scenario()
    ran = served.pytest(env={"REPROSEED_ORIGIN": f"http://{host}:{app.server_port}"})
    assert ran.outcomes == {"passed": 1}
    assert {request.headers["host"] for request in app.requests} == {f"{host}:{app.server_port}"}


def test_a_scenario_runs_on_an_app_that_signs_its_own_certificate(project, tmp_path):
    pem = tmp_path / "app.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=app"
    subprocess.run([*make.split(), "-keyout", pem, "-out", f"{pem}.crt"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{pem}.crt", pem)
    app = TinyApp()
    app.fixed = True
    app.socket = tls.wrap_socket(app.socket, server_side=True, do_handshake_on_connect=False)
    hold = {"kind": "delayRequest", "method": "POST", "url": "/api/records", "ms": 10}
    project.scenario(steps=[OPEN, hold, EMAIL, SAVE, {"kind": "waitFor", "selector": "text=Saved"}])
    with app:
        ran = project.pytest(env=app.env | {"REPROSEED_ORIGIN": app.origin.replace("http", "https")})
    assert (ran.outcomes, app.records) == ({"passed": 1}, [{"email": "a@example.com"}])


@pytest.mark.parametrize("isolated", [False, True])
def test_under_xdist_launched_apps_take_turns_unless_they_are_isolated(project, isolated):
    project.write(
        "conftest.py",
        """
        import sqlite3, pytest

        @pytest.fixture
        def others_may_run(reproseed_app, tmp_path_factory):
            lock = tmp_path_factory.getbasetemp().parent / "reproseed-commands.lock"
            try:
                return bool(sqlite3.connect(lock, timeout=0).execute("begin exclusive"))
            except sqlite3.OperationalError:
                return False
        """,
    )
    project.scenario(target=LAUNCHED).unlink()
    project.write(
        "test_turns.py",
        f"""
        REPROSEED_TARGET = {LAUNCHED | {"isolated": isolated}}

        def test_turns(others_may_run):
            assert others_may_run is {isolated}
        """,
    )
    assert project.pytest("-n", 1).outcomes == {"passed": 1}


def test_on_windows_a_commands_program_is_found_with_its_extension_and_stopped_in_silence(
    tmp_path, monkeypatch, capfd
):
    """Windows is played by a `which` that adds .cmd, and by a taskkill that talks."""
    scripts = {"npm.cmd": 'echo "npm $1"', "tools/serve.cmd": 'echo "serve $1"', "taskkill": "echo SUCCESS"}
    (tmp_path / "tools").mkdir()
    for name, line in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    which = processes.shutil.which
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(
        processes, "shutil", SimpleNamespace(which=lambda name, path: which(f"{name}.cmd", path=path))
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    for program, output in (("npm", "npm start"), ("tools/serve", "serve start")):
        tree = processes.ProcessTree([program, "start"], tmp_path, {"PATH": str(tmp_path)})
        tree.process.wait()
        assert tree.tail() == output
        tree.stop()
    assert capfd.readouterr().out == ""
