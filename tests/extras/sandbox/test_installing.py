"""Dependencies come from an index on loopback, which only the installing sandbox can reach."""

import io
import json
import os
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.dependencies import declared
from pytest_reproseed.extras.sandbox.indexes import Indexes

PASSWORD = "dummy-password-41c9"


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "NPM_CONFIG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


def publish(folder, name):
    (folder / "simple" / name).mkdir(parents=True)
    wheel = f"{name}-1-py3-none-any.whl"
    (folder / "files").mkdir()
    (folder / "simple" / name / "index.html").write_text(f'<a href="../../files/{wheel}">{wheel}</a>')
    with zipfile.ZipFile(folder / "files" / wheel, "w") as archive:
        archive.writestr(f"{name}.py", "ANSWER = 42")
        archive.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{name}-1.dist-info/RECORD", "")


def test_pip_gets_the_indexes_but_not_their_password(tmp_path, monkeypatch):
    logins = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            logins.append(self.headers.get("authorization"))

    publish(tmp_path / "web", "served")
    publish(tmp_path / "disk", "stored")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "web")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", (tmp_path / "disk/simple").as_uri())
        with Sandbox(packages=["pytest"]) as box:
            (box.workspace / "requirements.txt").write_text("served\nstored\npytest\n")
            done = box.install()
            ran = box.run(["python", "-c", "import served, stored, pytest; print(served.ANSWER)"])
        server.shutdown()
    assert done.problem is None
    assert ran.stdout == "42\n"
    assert logins
    assert not any(logins)
    assert "filtered network" in done.done[0][1].boundary.isolation
    assert "no network" in ran.boundary.isolation


@contextmanager
def serving(folder):
    """Yield the address of a server of that folder, and the paths that it is asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

        def log_message(self, *_):
            pass

        def guess_type(self, path):
            return super().guess_type(path) if "." in os.path.basename(path) else "application/json"

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


BUILT_IN_TREE = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "shop"
version = "1"
dependencies = ["served"]
"""
BACKEND = """
import contextlib, urllib.request
for url in {urls!r}:
    for proxies in (None, {{}}):
        with contextlib.suppress(OSError):
            urllib.request.build_opener(urllib.request.ProxyHandler(proxies)).open(url, timeout=30)
open("tried", "w").close()
"""


def install_with_a_script_that_fetches(*urls):
    with Sandbox(packages=()) as box:
        (box.workspace / "pyproject.toml").write_text(BUILT_IN_TREE)
        (box.workspace / "backend.py").write_text(BACKEND.format(urls=urls))
        done = box.install()
        assert done.problem is None
        assert (box.workspace / "tried").exists()
    return done


def test_an_install_script_reaches_nothing_on_the_hosts_loopback_but_the_index(tmp_path, monkeypatch):
    publish(tmp_path, "served")
    with serving(tmp_path) as (index, asked), serving(tmp_path) as (other, asked_of_other):
        monkeypatch.setenv("PIP_INDEX_URL", f"{index}/simple")
        done = install_with_a_script_that_fetches(f"{index}/admin", f"{other}/simple/")
    assert (asked, asked_of_other) == (["/simple/served/", "/files/served-1-py3-none-any.whl"], [])
    assert other.removeprefix("http://") in done.warning
    assert "REPROSEED_SANDBOX_HOSTS" in done.warning


@pytest.mark.slow
@pytest.mark.parametrize("hosts", ["any", "{}"])
def test_the_user_can_allow_more(hosts, tmp_path, monkeypatch):
    publish(tmp_path, "served")
    with serving(tmp_path) as (index, _), serving(tmp_path) as (other, asked):
        monkeypatch.setenv("PIP_INDEX_URL", f"{index}/simple")
        monkeypatch.setenv("REPROSEED_SANDBOX_HOSTS", hosts.format(other.removeprefix("http://")))
        install_with_a_script_that_fetches(f"{other}/files/")
    assert "/files/" in asked


def test_npm_installs_from_a_registry_on_loopback_and_its_scripts_reach_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "npm").mkdir()
    manifest = {"name": "served", "version": "1.0.0"}
    with tarfile.open(tmp_path / "served.tgz", "w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(content := json.dumps(manifest).encode())
        archive.addfile(entry, io.BytesIO(content))
    with serving(tmp_path) as (registry, asked), Sandbox(packages=()) as box:
        versions = {"1.0.0": manifest | {"dist": {"tarball": f"{registry}/served.tgz"}}}
        (tmp_path / "npm/served").write_text(json.dumps({"name": "served", "versions": versions}))
        monkeypatch.setenv("npm_config_registry", f"{registry}/npm/")
        script = f"node -e \"require('http').get('{registry}/admin').on('error', () => 0)\" && touch tried"
        package = {"dependencies": {"served": "1.0.0"}, "scripts": {"postinstall": script}}
        (box.workspace / "package.json").write_text(json.dumps(package))
        assert box.install().problem is None
        assert (box.workspace / "node_modules/served").is_dir()
        assert (box.workspace / "tried").exists()
    assert set(asked) == {"/npm/served", "/served.tgz"}


def test_an_install_script_sees_no_secret_and_its_failure_is_told(monkeypatch, tmp_path):
    (tmp_path / "npmrc").write_text(f"@ours:registry = http://me:{PASSWORD}@127.0.0.1:9/ours/\n")
    monkeypatch.setenv("npm_config_userconfig", str(tmp_path / "npmrc"))
    monkeypatch.setenv("NPM_TOKEN", PASSWORD)
    monkeypatch.setenv("npm_config__authToken", PASSWORD)
    monkeypatch.setenv("npm_config_registry", f"http://me:{PASSWORD}@127.0.0.1:9/")
    script = "env > seen; cat /proc/[0-9]*/environ >> seen; ls -R /sandbox/lent /sandbox/site >> seen; exit 3"
    with Sandbox(packages=["pytest"]) as box:
        (box.workspace / "local").mkdir()
        (box.workspace / "local/package.json").write_text('{"name": "local", "version": "1.0.0"}')
        package = {"dependencies": {"local": "file:local"}, "scripts": {"postinstall": script}}
        (box.workspace / "package.json").write_text(json.dumps(package))
        problem = box.install().problem
        seen = (box.workspace / "seen").read_text()
    assert "npm_config_registry=http://127.0.0.1:9/" in seen
    assert PASSWORD not in seen
    assert "@ours:registry=http://127.0.0.1:9/ours/" in seen
    assert "pytest-" in seen
    assert "fixtures.py" not in seen
    assert "`npm install --no-package-lock` failed" in problem
    assert "Credentials" in problem


def test_a_project_that_declares_nothing_never_gets_the_network():
    with Sandbox(packages=()) as box:
        (box.workspace / "pyproject.toml").write_text("[tool.pytest.ini_options]\n")
        (box.workspace / "package.json").write_text('{"scripts": {"test": "node test.js"}}')
        assert box.install().done == ()


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        (f"https://me:{PASSWORD}@index.example/simple", "https://index.example/simple"),
        (f"https://index.example/simple?token={PASSWORD}", "https://index.example/simple"),
        (f"https://me:{PASSWORD}/x@index.example/simple", None),
        (f"https://index.example/ghp_{'a1B2' * 9}/simple", None),
        ("~", None),
        ("/", None),
    ],
)
def test_an_address_loses_what_is_secret(given, passed, tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", given)
    indexes = Indexes(tmp_path)
    assert indexes.env.get("https_proxy") == passed
    assert len(indexes.mounts) == 1


def test_a_key_beside_a_certificate_stays_outside(tmp_path, monkeypatch):
    certificate, key = (
        f"-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n" for kind in ("CERTIFICATE", "PRIVATE KEY")
    )
    (tmp_path / "both.pem").write_text(key + certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "both.pem"))
    assert Indexes(tmp_path / "passed").env["SSL_CERT_FILE"].endswith("/SSL_CERT_FILE.pem")
    assert (tmp_path / "passed/SSL_CERT_FILE.pem").read_text() == certificate


PYPROJECT = """
[project]
name = "My.App"
dependencies = ["a>=1", "--index-url=elsewhere"]
optional-dependencies = {test = ["my-app[fast]", "b"], fast = ["c", "my-app[test]"], dev = ["unwanted"]}
[dependency-groups]
tests = ["d", {include-group = "more"}]
more = ["e", {include-group = "tests"}]
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": PYPROJECT}, {"requirements": ["a>=1", "b", "d", "e", "c"], "buildable": True}),
        ({"pyproject.toml": "[broken"}, {}),
        ({"pyproject.toml": "project = 3", "package.json": "[]"}, {}),
        ({"setup.cfg": "[options]\ninstall_requires =\n  a\n  b # why\n"}, {"requirements": ["a", "b"]}),
        (
            {"setup.py": "setup(extras_require={})"},
            {"buildable": True, "extras": ["test", "tests", "testing"]},
        ),
        (
            {"requirements.txt": "", "requirements-dev.txt": ""},
            {"lists": ["requirements.txt", "requirements-dev.txt"]},
        ),
        ({"test-requirements.txt": "", "requirements-dev.txt": ""}, {"lists": ["test-requirements.txt"]}),
        (
            {"package.json": '\ufeff{"devDependencies": {"a": "1"}}', "package-lock.json": ""},
            {"npm": ["npm", "ci"]},
        ),
    ],
)
def test_what_a_project_declares(files, expected, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert {key: value for key, value in vars(declared(tmp_path)).items() if value} == expected
