"""The listener fences a Python in, with the real drivers, and otherwise stays out of its way."""

import os
import socket
import subprocess
import sys

import pytest

from pytest_reproseed.runner import listener
from pytest_reproseed.runner.at_start import installing

CONNECTING = """
import asyncio, subprocess
import psycopg, psycopg2

for database in ("shop_test", "shop_dev"):
    url = f"postgresql://clerk@127.0.0.1:{port}/{{database}}"
    try:
        {connect}
    except (PermissionError, psycopg.OperationalError, psycopg2.OperationalError) as error:
        print(type(error).__name__)
"""


def run_fenced(tmp_path, code, permitted, ports=()):
    (scratch := tmp_path / "scratch").mkdir()
    (record := scratch / "heard").touch()
    fence = {"folder": str(tmp_path / "copy"), "ports": [*ports], "permitted": permitted}
    env = os.environ | installing(listener, [str(record), 0, 0, fence], os.environ, scratch)
    ran = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=False)
    return ran.stdout.split(), [*listener.heard(str(record), "server")]


@pytest.mark.parametrize(
    "connect",
    [
        "psycopg.connect(url)",
        "asyncio.run(psycopg.AsyncConnection.connect(conninfo=url))",
        "psycopg2.connect(url.rpartition('/')[0], dbname=database)",
    ],
)
def test_only_the_permitted_database_of_a_server_is_reached(tmp_path, connect):
    # Nothing listens there, so a connection that gets past the fence is refused by the system.
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{(port := server.getsockname()[1])}, database shop_test"
        endings, servers = run_fenced(tmp_path, CONNECTING.format(port=port, connect=connect), [name], [port])
    assert (endings, servers) == (["OperationalError", "Refused"], [name])


def test_a_databases_own_client_is_run_only_as_todays_test_runs_it(tmp_path):
    connect = "print(subprocess.run(['true', 'psql', database], env={'PATH': '/bin'}).returncode)"
    code = CONNECTING.format(port=0, connect=connect)
    assert run_fenced(tmp_path, code, ["behind `true psql shop_test`"])[0] == ["0", "Refused"]


def test_a_loop_that_connects_from_c_is_fenced_in_too(tmp_path, app):
    connect = f"__import__('uvloop').run(asyncio.open_connection(*{app.server_address}))"
    endings, _ = run_fenced(tmp_path, CONNECTING.format(port=0, connect=connect), [], [app.server_port])
    assert (endings, app.connections) == (["Refused"] * 2, 0)


CHANGING = """
import os, pathlib, shutil, sqlite3
own = pathlib.Path({folder!r})
for change in (
    lambda: sqlite3.connect((own / "dev.db").as_uri(), uri=True),
    (own / "tool.py").unlink,
    lambda: os.replace(own / "dev.db", own / "moved.db"),
    lambda: shutil.rmtree(own),
):
    try:
        change()
    except PermissionError:
        print("refused")
"""


def test_no_file_outside_the_fence_is_changed(tmp_path):
    (own := tmp_path / "my data").mkdir()
    (own / "dev.db").touch()
    (own / "tool.py").touch()
    assert run_fenced(tmp_path, CHANGING.format(folder=str(own)), [])[0] == ["refused"] * 4
    assert sorted(os.listdir(own)) == ["dev.db", "tool.py"]


ORDINARY = """
import importlib, os, pickle, shutil, sqlite3, tempfile
from unittest import mock

importlib.import_module("psycopg2")
assert pickle.loads(pickle.dumps(os.stat)) is os.stat
with mock.patch("os.path.abspath"), mock.patch("json.dumps"):
    open(os.devnull).close()
os.chdir({folder!r})
folder, gone = tempfile.mkdtemp(), tempfile.mkdtemp()
open(os.path.join(folder, "dev.db"), "w").close()
shutil.rmtree(folder)
os.chdir(gone)
os.rmdir(gone)
sqlite3.connect(":memory:")
print("done")
"""


def test_ordinary_code_runs_as_it_does_without_a_listener(tmp_path):
    (tmp_path / "dev.db").touch()
    assert run_fenced(tmp_path, ORDINARY.format(folder=str(tmp_path)), []) == (["done"], [])
