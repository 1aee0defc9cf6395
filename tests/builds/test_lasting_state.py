"""State that outlives a replay must not make a needed step look needless, and a dead app is no failure."""

import json
import socketserver
import threading
from textwrap import indent

import pytest

from tests.builds.shop import BAD, GOOD, Shop
from tests.builds.shop import TEST as TOTAL
from tests.project import EMAIL, LAUNCHED, ON_THE_FIX, OPEN, SAVE, SHORTEST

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
    assert report["message"].startswith("State may leak" if where == "outside it" else "State leaks")
    assert path in report["message"]
    assert "run the same command again" not in shop.notes()


CALLING = """
import subprocess, sys
import pytest

def call(code):
    command = [sys.executable, "-c", f"import projects; print(projects.{code})"]
    return subprocess.check_output(command, env={}).strip()

@pytest.mark.reproseed
def test_archive():
    call("create('Apollo')")
    call("archive('Apollo')")
    assert call("listed()") == b"[]"
"""


@pytest.mark.parametrize("is_outside", [True, False], ids=["elsewhere", "in the project"])
def test_a_file_that_only_another_process_reads_is_named_too(shop, tmp_path, is_outside):
    path = str(tmp_path / "projects.json") if is_outside else "projects.json"
    break_archiving(shop, ON_DISK.format(path=repr(path)))
    shop.write("test_projects.py", CALLING)
    shop.minimize("--reproseed-good=none", SHORTEST)
    assert (shop.report()["status"], len(shop.kept())) == ("unconfirmed", 3)
    assert path in shop.report()["message"]


AS_NAMES = """
os.makedirs("../projects", exist_ok=True)

def load():
    return {{name: state for state in ("open", "archived") for name in ["Apollo"] if {}}}

def save(projects):
    for name, state in projects.items():
        open(f"../projects/{{name}}-{{state}}", "w").close()
"""


@pytest.mark.parametrize(
    "is_there",
    ['f"{name}-{state}" in os.listdir("../projects")', 'os.path.exists(f"../projects/{name}-{state}")'],
)
def test_a_file_is_state_even_if_it_is_never_read(shop, is_there):
    break_archiving(shop, AS_NAMES.format(is_there))
    shop.minimize("--reproseed-good=none", SHORTEST)
    assert len(shop.kept()) == 4 and "projects/Apollo" in shop.report()["message"]


FLAG_SERVER = """
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/flag":
            open("../flag", "w").close()
        self.send_response(202 if os.path.exists("../flag") else 200)
        self.end_headers()

server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
UNHEARD = """
import subprocess, sys
import httpx, pytest

@pytest.fixture(scope="session")
def origin():
    with subprocess.Popen([sys.executable, "-S", "server.py"], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()

@pytest.mark.reproseed
def test_it(origin):
    with httpx.Client(base_url=origin, verify=False, trust_env=False) as client:
        client.get("/flag")
        assert client.get("/").status_code == 200
"""


def test_an_app_whose_files_cannot_be_watched_is_doubted(shop):
    """With -S it loads nothing of ours, like an app in another language."""
    shop.write("server.py", FLAG_SERVER)
    shop.write("test_flag.py", UNHEARD)
    shop.minimize(SHORTEST)
    assert len(shop.kept()) == 3 and "its files cannot be watched" in shop.report()["message"]


COUPONS = """
import json, os

def coupon(percent):
    json.dump(percent, open("coupon.log", "w"))

def total(price):
    is_heeded = {} and os.path.exists("coupon.log")
    return price - (json.load(open("coupon.log")) if is_heeded else 0)
"""


@pytest.mark.parametrize(
    "control",
    [[], [ON_THE_FIX], ["--reproseed-control=cd ../good && pytest {}"]],
    ids=["from git", "by a command", "in another folder"],
)
def test_a_file_does_not_stand_in_for_an_ignored_action_on_the_good_build(shop, control):
    test = "import pytest, app\n@pytest.mark.reproseed\ndef test_it():\n    app.coupon(2)\n    assert app.total(10) == 8\n"
    shop.commit("Add coupons", {"app.py": COUPONS.format(True), ".gitignore": "__pycache__/\n*.log\n"})
    shop.git("clone", "-q", ".", "../good")
    shop.commit("Tidy up", {"app.py": COUPONS.format('"FIXED" in os.environ'), "test_it.py": test})
    # Files can disprove even the user's word.
    shop.minimize(*control, "-o", "reproseed_starts_clean=true")
    assert (shop.report()["status"], len(shop.kept())) == ("unconfirmed", 2)
    assert "The control passes only with what earlier replays left in coupon.log" in shop.report()["message"]


def test_a_file_that_nothing_reads_is_no_reason_to_doubt_a_command(shop):
    logging = "print('started', file=open('starts.txt', 'a'), flush=True)\n"
    shop.commit("Add the shop", {"shop.py": logging + GOOD})
    shop.git("clone", "-q", ".", "../good")
    shop.commit("Tidy the shop", {"shop.py": logging + BAD, "test_shop.py": TOTAL})
    shop.minimize("--reproseed-control=cd ../good && pytest {}")
    assert shop.verified_on() is None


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
    "resets a part": ("/cart/reset", "function", [], None),
    "resets": ("/reset", "function", [], "POST /reset"),
    "is vouched for": ("/anew", "function", ["-o", "reproseed_starts_clean=true"], "reproseed_starts_clean"),
}


@pytest.fixture
def flagging(app):
    def holding(*records):
        return lambda handler: (app.records.__setitem__(slice(None), records), handler.answer(204))

    app.routes |= {"POST /flag": holding({}), "POST /login": "Welcome", "POST /cart/reset": "Done"}
    app.routes |= dict.fromkeys(["POST /reset", "POST /anew"], holding())
    return app


@pytest.mark.parametrize("case", FIXTURES)
def test_a_step_is_deleted_beside_a_lasting_app_only_if_each_replay_resets_it(shop, flagging, case):
    path, scope, options, reset = FIXTURES[case]
    shop.write("test_flag.py", FLAG.format(origin=flagging.origin, path=path, scope=scope))
    shop.minimize(SHORTEST, *options)
    assert len(shop.kept()) == (2 if reset else 3) and 'post("/flag")' in shop.kept()
    assert reset in shop.notes() if reset else "outlives the tests" in shop.report()["message"]


def test_the_reset_of_another_app_does_not_count(shop, flagging, other):
    other.routes["POST /reset"] = "Done"
    test = FLAG.format(origin=flagging.origin, path="", scope="function")
    shop.write("test_flag.py", test.replace('post("")', f'urlopen("{other.origin}/reset", b"")'))
    shop.minimize(SHORTEST)
    assert len(shop.kept()) == 3 and f"port {flagging.server_port} outlives" in shop.report()["message"]


def test_beside_a_lasting_app_a_step_goes_only_if_no_request_goes_with_it(project, app):
    app.routes["GET /flag"] = "Flagged"
    app.routes["GET /"] = lambda handler: handler.answer(200, f"<p>{len(app.seen('GET /flag')[:1])}</p>")
    test = """
        @pytest.mark.reproseed
        def test_{}(page):
            {}
            page.goto("/")
            assert page.inner_text("p") == "0"
    """
    tests = [test.format("a_get", 'page.goto("/flag")'), test.format("no_request", "page.mouse.move(1, 1)")]
    tests.insert(1, test.format("from_python", f'urlopen("{app.origin}/flag")'))
    project.write(
        "test_flag.py",
        "\n        import pytest\n        from urllib.request import urlopen\n" + "".join(tests),
    )
    project.make_few_runs()
    project.minimize(SHORTEST, "--base-url", app.origin)
    *with_a_request, with_none = project.reports()
    doubted = [(len(report["keptStepIds"]), "outlives" in report["message"]) for report in with_a_request]
    assert doubted == [(3, True), (3, True)]
    assert len(with_none["keptStepIds"]) == 2


def test_a_reset_is_not_trusted_if_a_reply_grows_all_the_same(served, app):
    def page(handler):
        orders = len(app.seen("POST /orders"))
        button = """<button onclick="fetch('/orders', {method: 'POST'}).then(() => this.id = 'done')">Order</button>"""
        handler.answer(
            200, f"{button}<p>{'Broken' if orders else 'Fine'}</p>" + "<i>Order</i>" * min(orders, 5)
        )

    app.routes |= {"GET /": page, "POST /orders": "Ordered"}
    steps = [OPEN, {"kind": "click", "selector": "button"}, {"kind": "waitFor", "selector": "#done"}]
    oracle = {"id": "dom-text", "selector": "p", "expect": "Fine"}
    served.scenario(steps=[*steps, {"kind": "reload"}], oracle=oracle, budget={"baselineRuns": 3})
    served.minimize(SHORTEST)
    assert len(served.report()["keptStepIds"]) == 4
    assert "GET / grows from one replay to the next" in served.report()["message"]


ARMING = """
    app.routes["GET /"] = lambda handler: handler.answer(200, "<script>null.x</script>" * is_armed())
    app.routes["GET /arm"] = lambda handler: (Path("armed").write_text("1"), handler.answer(200, "Armed"))
    is_armed = lambda: Path("armed").exists() and int(Path("armed").read_text())
    app.serve_forever()
"""


def test_a_scenarios_reset_that_misses_a_file_is_found_out(project):
    steps = [{"kind": "goto", "path": "/arm"}, OPEN]
    project.scenario(target=LAUNCHED, steps=steps, oracle={"id": "no-errors"})
    project.write(
        "app.py", (project.path / "app.py").read_text().replace("\n    app.serve_forever()\n", ARMING)
    )
    project.minimize()
    assert (project.report()["status"], len(project.report()["keptStepIds"])) == ("unconfirmed", 2)
    assert "earlier replays left in armed" in project.report()["message"]


def test_django_resets_only_its_own_databases(shop, flagging):
    shop.env["PYTEST_ADDOPTS"] += " -p pytest_django.plugin --ds=settings"
    shop.write("settings.py", "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}")
    shop.write("conftest.py", "")
    shop.ini(pythonpath=".")
    test = FLAG.format(origin=flagging.origin, path="/login", scope="function")
    shop.write("test_flag.py", test.replace("test_it(prepared)", "test_it(transactional_db)"))
    shop.minimize(SHORTEST)
    assert len(shop.kept()) == 3 and "outlives the tests" in shop.report()["message"]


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
    assert report["message"].startswith("State may leak")
    assert f"127.0.0.1:{port}" in report["message"]


@pytest.mark.parametrize("store", ["a server", "a file"])
def test_an_old_revision_is_kept_away_from_data_that_is_not_the_tests(shop, app, tmp_path, store):
    (own := tmp_path / "own.txt").write_text("Precious")
    harm = {
        "a server": f"from urllib.request import urlopen\nurlopen('{app.origin}/api/records', b'{{}}')\n",
        "a file": f"open({str(own)!r}, 'w').close()\n",
    }
    # It would pass all the same, but perhaps only for want of what it was refused.
    trying = f"try:\n{indent(harm[store], '    ')}except OSError:\n    pass\n"
    shop.commit("Add the shop", {"shop.py": trying + GOOD})
    shop.commit("Keep the tests' data apart", {"shop.py": BAD, "test_shop.py": TOTAL})
    shop.minimize("-o", "reproseed_starts_clean=true")
    assert (app.records, own.read_text(), shop.report()["status"]) == ([], "Precious", "unconfirmed")
    assert (
        f"Old code was kept away from {own if store == 'a file' else 'the server 127.0.0.1'}" in shop.notes()
    )


def test_an_old_revision_may_use_what_todays_test_does(shop, tmp_path):
    (log := tmp_path / "shop.log").touch()
    logging = f"print('started', file=open({str(log)!r}, 'a'), flush=True)\n"
    good = shop.commit("Add the shop", {"shop.py": logging + GOOD})
    shop.commit("Tidy the shop", {"shop.py": logging + BAD, "test_shop.py": TOTAL})
    shop.minimize()
    assert shop.verified_on() == good


POOL = """
import subprocess
import pytest

@pytest.fixture(scope="session", autouse=True)
def backend():
    with subprocess.Popen(["bash", "backend.sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as it:
        yield it.stdout.readline()
"""


def test_no_old_version_of_a_program_that_cannot_be_fenced_in_gets_at_its_database(shop, app):
    backend = f"exec 3<>/dev/tcp/127.0.0.1/{app.server_port}\n{{}}\necho\nread\n"
    migrating = r"printf 'GET /migrate HTTP/1.1\r\n\r\n' >&3; read <&3"
    shop.commit(
        "Add the shop", {"shop.py": GOOD, "backend.sh": backend.format(migrating), "conftest.py": POOL}
    )
    shop.commit("Tidy the shop", {"shop.py": BAD, "backend.sh": backend.format(""), "test_shop.py": TOTAL})
    shop.minimize()
    assert app.requests == [] and f"kept away from the server 127.0.0.1:{app.server_port}" in shop.notes()


def test_a_web_service_elsewhere_may_keep_state_too(shop):
    # Only the event is raised, for an address that is kept for examples. Nothing is sent.
    calling = "import socket, sys\nwith socket.socket() as it: sys.audit('socket.connect', it, ('192.0.2.1', 443))\n"
    shop.commit("Add the shop", {"shop.py": calling + GOOD})
    shop.commit("Tidy the shop", {"shop.py": calling + BAD, "test_shop.py": TOTAL})
    shop.minimize()
    assert "192.0.2.1:443 outlives" in shop.report()["message"]
    assert "kept away from the server 192.0.2.1:443" in shop.notes()


def test_an_app_that_nothing_resets_gives_no_verified_result(served, app):
    def save(handler):
        app.records[:] = [{"email": "a@example.com"}] * 2
        handler.answer(201, {})

    app.routes["POST /api/records"] = save
    app.records[:] = [{"email": "a@example.com"}] * 2
    served.scenario(steps=[OPEN, EMAIL, SAVE], reset="none")
    served.minimize("--reproseed-shortest")
    report = served.report()
    assert report["message"].startswith("State may leak")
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
