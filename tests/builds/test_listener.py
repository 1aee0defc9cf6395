"""The listener tells one database from another on the same server, with the real drivers."""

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
    (record := tmp_path / "heard").touch()
    fence = {"folder": str(tmp_path / "copy"), "ports": [*ports], "permitted": permitted}
    env = os.environ | installing(listener, [str(record), 0, 0, fence], os.environ, tmp_path)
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
    assert (endings, servers) == (["OperationalError", "PermissionError"], [name])


def test_a_databases_own_client_is_run_only_as_todays_test_runs_it(tmp_path):
    connect = "print(subprocess.run(['true', 'psql', database], env={'PATH': '/bin'}).returncode)"
    code = CONNECTING.format(port=0, connect=connect)
    assert run_fenced(tmp_path, code, ["behind `true psql shop_test`"])[0] == ["0", "PermissionError"]
