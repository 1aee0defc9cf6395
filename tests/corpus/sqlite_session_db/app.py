"""Soft-deleted tasks are counted. The database is a session fixture that is NOT reset."""

import os

FIXED = os.environ.get("FIXED") == "1"
import sqlite3


class Tasks:
    def __init__(self, path):
        self.db = sqlite3.connect(path)
        self.db.executescript("""create table if not exists users(name text primary key, email text);
            create table if not exists tasks(title text primary key, owner text, done int default 0, deleted int default 0, tag text)""")

    def add_user(self, name, email=""):
        self.db.execute("insert or replace into users values (?, ?)", (name, email))

    def add(self, title, owner):
        self.db.execute("insert or replace into tasks(title, owner) values (?, ?)", (title, owner))

    def tag(self, title, tag):
        self.db.execute("update tasks set tag = ? where title = ?", (tag, title))

    def finish(self, title):
        self.db.execute("update tasks set done = 1 where title = ?", (title,))

    def delete(self, title):
        self.db.execute("update tasks set deleted = 1 where title = ?", (title,))

    def users(self):
        return [r[0] for r in self.db.execute("select name from users order by 1")]

    def open_count(self, owner):
        live = "and not deleted" if FIXED else ""
        return self.db.execute(
            f"select count(*) from tasks where owner = ? and not done {live}", (owner,)
        ).fetchone()[0]
