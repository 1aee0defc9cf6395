"""A user adds the marker and runs one command, on projects as they are."""

import shutil
import socket
import sqlite3
from contextlib import closing

import pytest

from tests.builds.shop import BAD, GOOD, SHORT, TEST, Shop
from tests.project import LAUNCHED, ROOT, eventually

# What setuptools writes for an editable install that is not a plain folder on the path.
FINDER = """
import importlib.util, sys

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {path!r}) if name == "shop" else None

sys.meta_path.append(Finder)
"""


def test_uncommitted_work_is_compared_with_head_and_nothing_of_the_users_changes(shop):
    shop.commit("Begin")
    head = shop.commit("Add the shop", {"shop.py": GOOD})
    shop.write("NOTES", "stashed")
    shop.git("stash")
    shop.write("shop.py", BAD)
    shop.git("add", "shop.py")
    shop.write("test_shop.py", TEST)
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        shop.write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch {shop.path}/hook-ran\n").chmod(0o755)
    before = shop.files()

    assert shop.minimize().says(f"Good: {head[:12]}")
    assert shop.verified_on() == head
    assert shop.files() == before
    assert not shop.scratch()
    shop.write("shop.py", GOOD)
    assert shop.pytest(*shop.emitted()).outcomes == {"passed": 1}


@pytest.mark.parametrize("install", ["path", "finder", "links"])
def test_an_editable_install_leads_into_the_old_revision(shop, tmp_path, install):
    shop.write(".gitignore", "__pycache__/\nbuild/\n")
    good = shop.with_history("src/shop.py", "tests/test_shop.py")
    source = shop.path / "src" / "shop.py"
    (shop.path / "build").mkdir()
    (shop.path / "build" / "shop.py").symlink_to(source)
    line = {"path": source.parent, "finder": "import shop_finder", "links": shop.path / "build"}[install]
    site = (
        tmp_path
        / "user"
        / shop.run(
            "python",
            "-c",
            "import sysconfig; print(sysconfig.get_path('purelib', 'posix_prefix', {'base': '.'}))",
        ).stdout.strip()
    )
    site.mkdir(parents=True)
    (site / "shop.pth").write_text(f"{line}\n")
    (site / "shop_finder.py").write_text(FINDER.format(path=str(source)))
    # A real .pth file, in a folder that stands in for site-packages so that this environment stays as it is.
    (tmp_path / "user" / "startup.py").write_text(f"import site; site.addsitedir({str(site)!r})")
    shop.env["PYTHONPATH"] = str(tmp_path / "user")

    shop.minimize("-p", "startup")
    assert shop.verified_on() == good


def test_the_rootdir_may_lie_below_the_top_and_the_app_in_a_submodule(shop, tmp_path):
    library = Shop(tmp_path / "library")
    library.commit("Add the shop", {"shop.py": GOOD})
    shop.git("submodule", "add", "-q", str(library.path), "vendor")
    good = shop.commit("Add the library", {"web/pytest.ini": "[pytest]\npythonpath = ../vendor\n"})
    shop.write("vendor/shop.py", BAD)
    shop.git("commit", "-qam", "Tidy the shop", folder=shop.path / "vendor")
    shop.commit("Update the library", {"web/test_shop.py": TEST})
    before = shop.files()

    shop.minimize("web", "--reproseed-report-dir=.reproseed/runs")
    assert shop.verified_on() == good
    assert shop.files() == before


def test_todays_helpers_and_conftest_meet_the_old_app(shop):
    good = shop.commit("Add the shop", {"shop.py": GOOD, "steps.py": "", "conftest.py": ""})
    newer = {
        "steps.py": "def percent():\n    return 10\n",
        "conftest.py": "import pytest\n\n@pytest.fixture\ndef price():\n    return 50\n",
        "test_shop.py": TEST.replace("import pytest", "import pytest\nfrom steps import percent")
        .replace("test_total()", "test_total(price)")
        .replace("add(50)", "add(price)")
        .replace("coupon(10)", "coupon(percent())"),
    }
    shop.commit("Tidy the shop", {"shop.py": BAD, **newer})

    shop.minimize()
    assert shop.report()["goodRevision"] == good
    assert shop.kept() == ["cart = Cart()", "cart.add(price)", "cart.coupon(percent())", SHORT[-1]]


def test_a_built_asset_needs_the_build_command_which_never_writes_into_the_users_tree(shop):
    shop.write(".gitignore", "__pycache__/\n/shop.py\n.env\nnode_modules/\n")
    good = shop.with_history("shop.txt")
    shop.write(".env", "MODE=test\n")
    shop.write(
        "node_modules/build.sh", "grep -q MODE .env && cp shop.txt shop.py && date > node_modules/cache\n"
    )
    shop.write("shop.py", BAD)

    shop.minimize()
    assert shop.report()["status"] == "unconfirmed"
    assert f"at {good[:7]} the test fails too" in shop.notes()
    assert "reproseed_build" in shop.notes()

    before = shop.files()
    shop.minimize("-o", "reproseed_build=sh node_modules/build.sh")
    assert shop.verified_on() == good
    assert shop.files() == before
    assert len(shop.emitted()) == 1


def test_a_shallow_clone_is_told_the_way_out_and_is_not_deepened(shop, tmp_path):
    shop.with_history()
    origin = shop.path.rename(tmp_path / "origin")
    shop.git("clone", "-q", "--depth=1", origin.as_uri(), str(shop.path), folder=tmp_path)
    before = shop.files()

    shop.minimize()
    assert shop.report()["status"] == "unconfirmed"
    assert "fetch-depth" in shop.notes()
    assert shop.files() == before


def test_a_revision_that_differs_only_in_documents_is_not_run(shop):
    good = shop.with_history()
    documents = shop.commit("Write a guide", {"README.md": "Buy"})
    shop.commit("Reword the guide", {"README.md": "Sell", "docs/index.html": "Sell"})
    shop.commit("Thank people", {"AUTHORS": "All"})
    output = shop.minimize().output
    assert shop.verified_on() == good
    assert f"at {good[:7]}" in output and f"at {documents[:7]}" not in output
    assert output.count("running the test at") == 1


def test_an_app_that_is_made_of_documents_still_gets_its_good_build(shop):
    good = shop.commit("Add the shop", {"shop.py": "exec(open('shop.md').read())", "shop.md": GOOD})
    shop.commit("Tidy the shop", {"shop.md": BAD, "test_shop.py": TEST})
    shop.minimize()
    assert shop.verified_on() == good


def test_a_revision_that_skips_the_test_is_no_good_build(shop):
    shop.commit("Add the shop", {"shop.py": GOOD + "READY = False\n"})
    skipping = TEST.replace(
        "    cart = Cart()", "    import shop\n    shop.READY or pytest.skip()\n    cart = Cart()"
    )
    shop.commit("Open the shop", {"shop.py": BAD + "READY = True\n", "test_shop.py": skipping})

    shop.minimize()
    assert (shop.report()["status"], shop.report()["goodRevision"]) == ("unconfirmed", None)


def test_two_runs_that_get_in_each_others_way_are_repeated_in_turn(shop, tmp_path):
    """The last control and the check of the file start together, and this fixture admits one test at a time."""
    shop.write(
        "conftest.py",
        f"""
        import os, sys, time, pytest

        @pytest.fixture(autouse=True)
        def alone():
            os.mkdir({str(tmp_path / "busy")!r})
            time.sleep(1 if "alone" not in vars(sys) else 0)
            sys.alone = True
            yield
            os.rmdir({str(tmp_path / "busy")!r})
        """,
    )
    good = shop.with_history()
    shop.minimize()
    assert shop.verified_on() == good


def test_the_good_build_can_be_named_or_refused(shop):
    good = shop.with_history()
    shop.git("tag", "v1", good)

    shop.minimize("--reproseed-good=none")
    assert shop.report()["status"] == "unconfirmed"
    for wrong, message in (("HEAD", "HEAD is no good build"), ("v2", "'v2', which is not a commit")):
        shop.minimize(f"--reproseed-good={wrong}")
        assert shop.report()["status"] == "error"
        assert message in shop.report()["message"]
    shop.minimize("--reproseed-good=v1")
    assert shop.verified_on() == good


def test_a_control_command_runs_the_code_of_the_folder_that_it_goes_to(shop, tmp_path):
    shop.commit("Add the shop", {"src/shop.py": BAD, "tests/test_shop.py": TEST})
    good = shutil.copytree(shop.path, tmp_path / "good build")
    (good / "src" / "shop.py").write_text(GOOD)
    shop.env["PYTHONPATH"] = str(shop.path / "src")

    shop.minimize("--reproseed-control=cd '../good build' && pytest {}")
    assert shop.verified_on() is None
    assert not list(good.rglob("_reproseed_*"))


def test_a_server_on_a_fixed_port_takes_turns_with_the_old_one(shop):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    holding = f"""
        import socket, pytest

        @pytest.fixture(scope="session", autouse=True)
        def server():
            with socket.create_server(("127.0.0.1", {port})):
                yield
    """
    shop.write("conftest.py", holding)
    good = shop.with_history()

    shop.minimize()
    assert shop.verified_on() == good


def test_each_xdist_worker_finds_the_good_build(shop):
    good = shop.with_history()
    shop.write("test_again.py", TEST)

    shop.minimize("-p", "xdist", "-n2")
    assert [(report["goodRevision"], len(report["keptStepIds"])) for report in shop.reports()] == [
        (good, 4)
    ] * 2


def test_old_migrations_never_reach_the_database_that_is_kept_for_reuse(shop, tmp_path):
    database = tmp_path / "kept.sqlite3"
    migration = """
        from django.db import migrations

        class Migration(migrations.Migration):
            operations = [migrations.RunSQL("create table {} (id integer)")]
    """
    settings = f"""
        INSTALLED_APPS = ["store"]
        DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "TEST": {{"NAME": {str(database)!r}}}}}}}
    """
    old = {"store/__init__.py": "", "store/migrations/__init__.py": "", "settings.py": settings}
    good = shop.commit(
        "Add the shop", {**old, "shop.py": GOOD, "store/migrations/0001_old.py": migration.format("old")}
    )
    (shop.path / "store/migrations/0001_old.py").unlink()
    test = TEST.replace("test_total()", "test_total(db)")
    shop.commit(
        "Tidy up",
        {"shop.py": BAD, "store/migrations/0001_new.py": migration.format("new"), "test_shop.py": test},
    )

    shop.minimize("-p", "pytest_django.plugin", "--ds=settings", "--reuse-db", "-o", "pythonpath=.")
    assert shop.verified_on() == good
    with closing(sqlite3.connect(database)) as connection:
        tables = {name for (name,) in connection.execute("select name from sqlite_master")}
    assert tables & {"old", "new"} == {"new"}
    assert [path.name for path in tmp_path.glob("kept*")] == [database.name]


def test_a_scenario_launches_the_old_app(shop):
    shop.use_a_browser()
    app = (ROOT / "tests" / "tiny_app.py").read_text()
    good = shop.commit("Add the app", {"app.py": app.replace("if (!fixed) post();", "")})
    shop.scenario(target=LAUNCHED)

    shop.minimize()
    report = shop.report()
    assert (report["status"], report["goodRevision"]) == ("verified-one-minimal", good)
    assert report["keptStepIds"] == ["open", "email", "save"]


def test_an_app_that_was_started_by_hand_ends_the_search_at_once(shop, app):
    shop.use_a_browser()
    shop.env |= app.env
    for message in "abcd":
        shop.commit(message)
    shop.scenario()

    ran = shop.minimize()
    assert shop.report()["status"] == "unconfirmed"
    assert "started by hand" in shop.notes()
    assert ran.output.count("running the test at") == 1


def test_a_kill_while_an_old_revision_runs_leaves_nothing(shop, tmp_path):
    signal = tmp_path / "reached"
    shop.commit("Add the shop", {"shop.py": f"import time\nopen({str(signal)!r}, 'w')\ntime.sleep(600)\n"})
    shop.commit("Tidy the shop", {"shop.py": BAD, "test_shop.py": TEST})
    before = shop.files()

    with shop.started("pytest", "--reproseed-minimize") as process:
        eventually(signal.exists)
        assert shop.scratch()
        process.kill()
    eventually(lambda: not shop.scratch())
    assert shop.files() == before


def test_bisecting_names_the_commit_with_its_subject_and_files(shop):
    shop.commit("Add the shop", {"shop.py": GOOD})
    shop.commit("Break the import", {"shop.py": "syntax error"})
    shop.commit("Mend the import", {"shop.py": GOOD + "# Mended.\n"})
    bad = shop.commit("Tidy <the> shop", {"shop.py": BAD, "README": "Tidy"})
    shop.commit("Write notes")
    shop.commit("Add the test", {"test_shop.py": TEST})

    ran = shop.minimize("--reproseed-bisect")
    assert shop.report()["firstBadRevision"] == bad
    assert ran.says(f"{bad[:12]} Tidy <the> shop (README, shop.py)")
    (page,) = shop.path.glob(".reproseed/runs/*/report.html")
    assert f"{bad[:12]} Tidy &lt;the&gt; shop (README, shop.py)" in page.read_text()


def test_bisecting_blames_no_commit_for_uncommitted_work(shop):
    shop.commit("Add the shop", {"shop.py": GOOD, "test_shop.py": TEST})
    shop.write("shop.py", BAD)

    shop.minimize("--reproseed-bisect")
    assert shop.report()["firstBadRevision"] is None
    assert "the bug is in the uncommitted changes" in shop.notes()
