"""Only what erases data is taken for the reset of a server."""

import contextvars
import sqlite3
import subprocess
from contextlib import closing, suppress
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import httpx
import pytest

from pytest_reproseed.marked.reset import ResetWatch

EMPTY = "DELETE FROM orders"


class Fixture:
    """What a fixture can do, with real clients."""

    def __init__(self, origin, database):
        self.origin, self.database = origin, database

    def send(self, method, path):
        with suppress(HTTPError):
            urlopen(Request(self.origin + path, method=method)).close()

    def query(self, text):
        with suppress(sqlite3.Error):
            self.database.execute(text)

    def run(self, *arguments):
        subprocess.run(["true", *arguments], check=True)


CASES = {
    "POST /api/test/reset": lambda it: it.send("POST", "/api/test/reset?all=1"),
    "POST /flushAll": lambda it: httpx.post(f"{it.origin}/flushAll", trust_env=False),
    "DELETE /api/v2/orders": lambda it: it.send("DELETE", "/api/v2/orders"),
    "DELETE FROM orders": lambda it: it.database.execute(EMPTY),
    "TRUNCATE users, sessions": lambda it: it.query("TRUNCATE users, sessions"),
    "drop table orders": lambda it: it.query("pragma foreign_keys = off;\n  drop table orders"),
    "true run db:reset": lambda it: it.run("run", "db:reset"),
}
OTHERS = {
    "signing in": lambda it: it.send("POST", "/login"),
    "signing out": lambda it: (it.send("DELETE", "/sessions"), it.query("delete from sessions")),
    "a forgotten password": lambda it: it.send("POST", "/password/reset"),
    "seeding": lambda it: it.query("insert into orders values ('Clean the kitchen, and truncate nothing')"),
    "removing one record": lambda it: (
        it.send("DELETE", "/api/orders/7"),
        it.send("DELETE", "/api/orders?name=tea"),
        it.query("delete from orders where name = 'tea'"),
    ),
    "a folder's name": lambda it: it.run("/tmp/test_reset0/seed.py"),
    "code that sends nothing": lambda it: (
        (who := contextvars.ContextVar("who")).reset(who.set("/reset")),
        [].clear(),
    ),
}


@pytest.mark.parametrize("case", [*CASES, *OTHERS])
def test_only_erasing_is_a_reset(app, case):
    watch = ResetWatch()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table orders (name)")
        with watch.watching():
            (CASES | OTHERS)[case](Fixture(app.origin, database))
    assert (watch.reset and watch.reset.name) == (case if case in CASES else None)
