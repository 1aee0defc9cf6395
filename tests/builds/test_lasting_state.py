"""State that outlives a replay must not make a needed step look needless, and a dead app is no failure."""

import json
import socketserver
import threading

import pytest

from tests.builds.shop import Shop
from tests.project import EMAIL, ON_THE_FIX, OPEN, SAVE, SHORTEST

ARCHIVE = """
import json, os

{storage}

def create(name):
    save(load() | {{name: "open"}})

def archive(name):
    save(load() | {{name: "archived"}} if name in load() else load())

def listed():
    return [name for name, state in load().items() if state != "archived" or {is_buggy}]
"""
IN_MEMORY = "PROJECTS = {}\nload, save = PROJECTS.copy, PROJECTS.update"
ON_DISK = """
def load():
    return json.load(open({path})) if os.path.exists({path}) else {{}}

def save(projects):
    with open({path}, "w") as file:
        json.dump(projects, file)
"""
TEST = """
import pytest
import projects


@pytest.mark.reproseed
def test_archive():
    projects.create("Apollo")
    projects.listed()
    projects.archive("Apollo")
    assert projects.listed() == []
"""
NEEDED = ['projects.create("Apollo")', 'projects.archive("Apollo")', "assert projects.listed() == []"]


def break_archiving(shop: Shop, storage: str) -> None:
    shop.write(".gitignore", "__pycache__/\n*.json\n")
    shop.commit("Add projects", {"projects.py": ARCHIVE.format(storage=storage, is_buggy=False)})
    shop.commit(
        "Tidy up", {"projects.py": ARCHIVE.format(storage=storage, is_buggy=True), "test_projects.py": TEST}
    )


SETTINGS = """
import itertools

SAVED, NUMBERS = {{}}, itertools.count()

def save(zone):
    {saves}

def zone():
    return SAVED.get("zone", "UTC")
"""


@pytest.mark.parametrize(
    "saves",
    ['SAVED["zone"] = zone', 'assert next(NUMBERS) == 0; SAVED["zone"] = zone'],
    ids=["stands in for a step", "spoils the next run"],
)
def test_state_that_only_the_good_build_keeps_misleads_no_control(shop, saves):
    test = "import pytest, app\n@pytest.mark.reproseed\ndef test_zone():\n"
    test += "    app.zone()\n    app.save('Tokyo')\n    assert app.zone() == 'Tokyo'\n"
    shop.commit("Add settings", {"app.py": SETTINGS.format(saves=saves)})
    shop.commit("Tidy up", {"app.py": SETTINGS.format(saves="pass"), "test_zone.py": test})
    shop.minimize()
    assert shop.report()["status"] == "verified-one-minimal"
    assert shop.kept() == ["app.save('Tokyo')", "assert app.zone() == 'Tokyo'"]


@pytest.mark.parametrize("where", ["projects.json", "projects.log", "outside it"])
def test_state_in_a_file_is_named_and_no_step_is_deleted(shop, tmp_path, where):
    path = str(tmp_path / "projects.json") if where == "outside it" else where
    break_archiving(shop, ON_DISK.format(path=repr(path)))
    shop.minimize()
    report = shop.report()
    assert (report["status"], len(report["keptStepIds"])) == ("unconfirmed", 4)
    assert report["message"].startswith("State leaks")
    assert path in report["message"]


COUPONS = """
import json, os

def coupon(percent):
    json.dump({kept}, open("coupon.json", "w"))

def total(price):
    return price - (json.load(open("coupon.json")) if os.path.exists("coupon.json") else 0)
"""


@pytest.mark.parametrize("control", [[], [ON_THE_FIX]], ids=["from git", "by a command"])
def test_a_file_does_not_stand_in_for_an_ignored_action_on_the_good_build(shop, control):
    test = "import pytest, app\n@pytest.mark.reproseed\ndef test_it():\n    app.coupon(2)\n    assert app.total(10) == 8\n"
    app = COUPONS.format(kept="percent if {} else 0")
    if control:
        # Both builds share the file here, so only the good one may heed it.
        app = COUPONS.format(kept="percent").replace("price - (", "price - ({}) * (")
    shop.commit("Add coupons", {"app.py": app.format(True), ".gitignore": "__pycache__/\n*.json\n"})
    shop.commit("Tidy up", {"app.py": app.format('"FIXED" in os.environ'), "test_it.py": test})
    shop.minimize(*control)
    assert (shop.report()["status"], len(shop.kept())) == ("unconfirmed", 2)
    assert "The control may rest on what earlier replays left in coupon.json" in shop.report()["message"]


def test_a_server_that_only_playwrights_own_client_writes_to_is_seen_to_outlive_the_tests(project, app):
    app.routes["POST /flag"] = lambda handler: (
        app.records.clear(),
        app.records.append({}),
        handler.answer(204),
    )
    project.write(
        "test_flag.py",
        f"""
        import pytest

        @pytest.mark.reproseed
        def test_it(playwright):
            client = playwright.request.new_context(base_url="{app.origin}")
            client.post("/flag")
            assert client.get("/api/records").json() == []
        """,
    )
    project.minimize(SHORTEST)
    assert len(project.report()["keptStepIds"]) == 3
    assert f"port {app.origin.rpartition(':')[2]} outlives the tests" in project.report()["message"]


FLAG = """
import pytest
from urllib.request import urlopen

def post(path):
    urlopen("{origin}" + path, b"").close()

@pytest.fixture(scope="{scope}")
def prepared():
    post("{path}")
    yield

@pytest.mark.reproseed
def test_it(prepared):
    post("/flag")
    post("/login")
    assert urlopen("{origin}/api/records").read() == b"[]"
"""
FIXTURES = {
    "signs in": ("/login", "function", [], None),
    "resets once": ("/reset", "session", [], None),
    "resets": ("/reset", "function", [], "POST /reset"),
    "is vouched for": ("/anew", "function", ["-o", "reproseed_starts_clean=true"], "reproseed_starts_clean"),
}


@pytest.fixture
def flagging(app):
    def holding(*records):
        return lambda handler: (app.records.__setitem__(slice(None), records), handler.answer(204))

    app.routes |= {"POST /flag": holding({}), "POST /login": "Welcome"}
    app.routes |= dict.fromkeys(["POST /reset", "POST /anew"], holding())
    return app


@pytest.mark.parametrize("case", FIXTURES)
def test_a_step_is_deleted_beside_a_lasting_app_only_if_each_replay_resets_it(shop, flagging, case):
    path, scope, options, reset = FIXTURES[case]
    shop.write("test_flag.py", FLAG.format(origin=flagging.origin, path=path, scope=scope))
    shop.minimize(SHORTEST, *options)
    assert len(shop.kept()) == (2 if reset else 3) and 'post("/flag")' in shop.kept()
    assert reset in shop.notes() if reset else "outlives the tests" in shop.report()["message"]


def test_a_link_may_write_to_an_app_that_outlives_the_tests(project, app):
    def page(handler):
        handler.answer(200, f'<a href="/flag">Flag</a><p>{len(app.seen("GET /flag")[:1])}</p>')

    app.routes |= {"GET /": page, "GET /flag": page}
    body = f'page.goto("{app.origin}")\n    page.click("a")\n    assert page.inner_text("p") == "0"'
    project.write("test_flag.py", f"import pytest\n@pytest.mark.reproseed\ndef test_it(page):\n    {body}\n")
    project.make_few_runs()
    project.minimize(SHORTEST)
    assert len(project.report()["keptStepIds"]) == 3
    assert "outlives the tests" in project.report()["message"]


def test_django_resets_only_its_own_databases(shop, flagging):
    shop.env["PYTEST_ADDOPTS"] += " -p pytest_django.plugin --ds=settings"
    shop.write("settings.py", "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}")
    shop.write("conftest.py", "")
    shop.ini(pythonpath=".")
    test = FLAG.format(origin=flagging.origin, path="/login", scope="function")
    shop.write("test_flag.py", test.replace("test_it(prepared)", "test_it(transactional_db)"))
    shop.minimize(SHORTEST)
    assert len(shop.kept()) == 3 and "outlives the tests" in shop.report()["message"]


def test_a_fixture_that_resets_too_little_is_found_out_by_the_files_of_another_process(shop):
    break_archiving(shop, ON_DISK.format(path="'projects.json'"))
    test = """
        import sqlite3, subprocess, sys
        import pytest

        def call(code):
            return subprocess.check_output([sys.executable, "-Sc", f"import projects; print(projects.{code})"]).strip()

        @pytest.fixture
        def reset():
            sqlite3.connect(":memory:").execute("drop table if exists notes")

        @pytest.mark.reproseed
        def test_archive(reset):
            call("create('Apollo')")
            call("archive('Apollo')")
            assert call("listed()") == b"[]"
    """
    shop.write("test_projects.py", test)
    shop.minimize()
    assert (shop.report()["status"], len(shop.kept())) == ("unconfirmed", 3)
    assert "projects.json" in shop.report()["message"]


IN_A_SERVER = """
import socket

def ask(line):
    with socket.create_connection(("127.0.0.1", {port})) as connection:
        connection.sendall(line.encode() + b"\\n")
        return json.loads(connection.makefile().readline())

def load():
    return ask("{{}}")

def save(projects):
    ask(json.dumps(projects))
"""


def test_state_in_a_database_server_is_named_and_no_step_is_deleted(shop):
    projects = {}

    class Database(socketserver.StreamRequestHandler):
        def handle(self):
            projects.update(json.loads(self.rfile.readline() or "{}"))
            self.wfile.write(json.dumps(projects).encode() + b"\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Database) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        break_archiving(shop, IN_A_SERVER.format(port=(port := server.server_address[1])))
        shop.minimize()
        server.shutdown()
    report = shop.report()
    assert (report["status"], len(report["keptStepIds"])) == ("unconfirmed", 4)
    assert report["message"].startswith("State leaks")
    assert f"127.0.0.1:{port}" in report["message"]


def test_state_in_a_module_is_cleared_by_new_processes_and_a_log_file_is_no_state(shop):
    break_archiving(shop, f"{IN_MEMORY}\nprint('started', file=open('log.json', 'a'), flush=True)")
    shop.minimize()
    assert (shop.report()["status"], shop.kept()) == ("verified-one-minimal", NEEDED)


def test_an_app_that_nothing_resets_gives_no_verified_result(served, app):
    def save(handler):
        app.records[:] = [{"email": "a@example.com"}] * 2
        handler.answer(201, {})

    app.routes["POST /api/records"] = save
    app.records[:] = [{"email": "a@example.com"}] * 2
    served.scenario(steps=[OPEN, EMAIL, SAVE], reset="none")
    served.minimize("--reproseed-shortest")
    report = served.report()
    assert report["message"].startswith("State leaks")
    assert (report["status"], report["keptStepIds"]) == ("unconfirmed", ["open", "email", "save"])


@pytest.mark.parametrize(("fate", "message"), [("dies", "stopped answering"), ("hangs", "hangs")])
def test_an_app_that_dies_or_hangs_during_the_search_is_an_error(project, app, fate, message):
    def records(handler):
        if len(app.seen("GET /api/records")) <= 5:
            handler.answer(200, [])
        elif fate == "hangs":
            app.stopped.wait()
        else:
            handler.close_connection = True
            app.socket.close()
            threading.Thread(target=app.shutdown).start()

    app.routes["GET /api/records"] = records
    app.routes["GET /"] = "<p id=count></p><script>fetch('/api/records').then((r) => r.json())</script>"
    project.write(
        "test_count.py",
        """
        import pytest
        from playwright.sync_api import expect

        @pytest.mark.reproseed
        def test_count(page):
            page.goto("/")
            page.locator("body").press("a")
            page.locator("body").press("b")
            expect(page.locator("#count")).to_have_text("1", timeout=500)
    """,
    )
    project.minimize("--base-url", app.origin)
    report = project.report()
    assert (report["status"], project.emitted()) == ("error", [])
    assert message in report["message"]
