"""A bug in new code has no good past, but it has a good future."""

import json
import re
import shlex

from tests.builds.shop import BAD, GOOD, SHORT, TEST
from tests.project import LAUNCHED

PASSWORD = "tulip-quartz-8841"


def test_with_no_good_build_every_action_stays_and_the_shortest_steps_are_a_lead(shop):
    shop.commit("Add the shop", {"shop.py": BAD, "test_shop.py": TEST + "    cart.add(1)\n"})

    ran = shop.reproseed("minimize", "test_shop.py")
    report = shop.report()
    assert (ran.code, report["status"], report["control"]) == (0, "unconfirmed", "none")
    assert (report["keptStepIds"], report["shortestStepIds"]) == (
        ["8", "9", "10", "11", "12"],
        ["8", "9", "12"],
    )
    assert ran.says("Once the bug is fixed, run the same command again")
    (emitted,) = shop.emitted()
    marked = [
        line.strip() for line in emitted.read_text().splitlines() if line.endswith("# not needed to fail")
    ]
    assert [line.partition("  #")[0] for line in marked] == ["cart.coupon(10)", 'cart.note = "Ring twice"']
    assert shop.pytest(emitted).outcomes == {"failed": 1}
    shop.write("shop.py", GOOD)
    assert shop.pytest(emitted).outcomes == {"passed": 1}


def test_the_shortest_steps_are_emitted_on_request_and_are_still_unconfirmed(shop):
    shop.commit("Add the shop", {"shop.py": BAD, "test_shop.py": TEST})

    shop.minimize("--reproseed-shortest")
    assert shop.report()["status"] == "unconfirmed"
    assert shop.kept() == [SHORT[0], SHORT[1], SHORT[3]]


def test_resuming_an_unconfirmed_run_does_not_trust_its_shortest_steps(shop):
    good = shop.with_history()
    shop.minimize("--reproseed-good=none")

    shop.minimize("--reproseed-resume")
    assert "were taken up again" in shop.notes()
    assert shop.verified_on() == good


def test_the_same_command_finishes_the_job_after_the_fix_and_keeps_no_secret_meanwhile(shop):
    shop.commit("Begin", {".gitignore": "__pycache__/\nlocal.txt\n"})
    signs_in = (
        f'DB_PASSWORD = "{PASSWORD}"\nassert DB_PASSWORD.endswith("8841") and open("local.txt").read()\n'
    )
    shop.write("local.txt", "ignored-content")
    shop.write("shop.py", signs_in + BAD)
    shop.write("test_shop.py", TEST)
    shop.minimize("test_shop.py")
    assert shop.report()["status"] == "unconfirmed"
    (state,) = shop.path.glob(".reproseed/runs/*/failed-state.json")
    assert PASSWORD not in state.read_text()
    assert "ignored-content" not in state.read_text()

    fix = shop.commit("Add the shop", {"shop.py": signs_in + GOOD})
    before = shop.files()
    assert shop.minimize("test_shop.py").outcomes == {"passed": 1}
    assert shop.verified_on() == fix
    assert shop.report()["passesHere"]
    assert shop.files() == before
    assert not state.exists()
    assert not shop.scratch()
    (emitted,) = shop.emitted()
    assert shop.pytest(emitted).outcomes == {"passed": 1}
    shop.write("shop.py", signs_in + BAD)
    assert shop.pytest(emitted).outcomes == {"failed": 1}


def test_a_test_that_passes_here_is_minimized_against_a_bad_revision(shop):
    shop.commit("Add the shop", {"shop.py": GOOD})
    bad = shop.commit("Tidy the shop", {"shop.py": BAD})
    shop.commit("Write notes")
    fix = shop.commit("Mend the shop", {"shop.py": GOOD, "test_shop.py": TEST})

    assert shop.reproseed("minimize", "test_shop.py", "--bad", "HEAD~1", "--bisect").code == 0
    assert (shop.verified_on(), shop.report()["firstBadRevision"]) == (fix, bad)
    assert shop.pytest(*shop.emitted()).outcomes == {"passed": 1}


def test_a_bad_revision_must_fail_and_the_tree_must_pass(shop):
    good = shop.with_history()
    shop.minimize(f"--reproseed-bad={good}")
    assert "the test must pass here" in shop.report()["message"]

    shop.write("shop.py", GOOD + "# Mended.\n")
    shop.minimize(f"--reproseed-bad={good}")
    assert shop.report()["status"] == "no-reproducible-failure"
    assert not shop.emitted()


def test_a_scenario_is_finished_after_the_fix_too(shop):
    shop.use_a_browser()
    scenario = shop.scenario(target=LAUNCHED)
    shop.commit("Add the app", {".gitignore": "__pycache__/\n*.log\n"})
    shop.minimize(scenario)
    assert (shop.report()["status"], len(shop.report()["keptStepIds"])) == ("unconfirmed", 4)
    assert 'page.locator("#note").fill("hello")  # not needed to fail' in shop.emitted()[0].read_text()

    shop.write("app.py", (shop.path / "app.py").read_text().replace("if (!fixed) post();", ""))
    shop.minimize(scenario)
    assert (shop.report()["status"], shop.report()["keptStepIds"]) == (
        "verified-one-minimal",
        ["open", "email", "save"],
    )
    (short,) = shop.path.glob(".reproseed/runs/*/minimized.scenario.json")
    assert shop.pytest(*shop.emitted(), short).outcomes == {"passed": 2}


def test_a_state_that_now_fails_in_another_way_gives_no_result_and_is_kept(shop):
    def reading(name, app):
        return app.replace("self.prices.append(price)", f"open({name!r}).close(); self.prices.append(price)")

    shop.commit("Begin", {".gitignore": "__pycache__/\n*.local\n", "test_shop.py": TEST})
    shop.write("shop.py", reading("old.local", BAD))
    shop.write("old.local", "")
    shop.minimize("test_shop.py")
    (emitted,) = shop.emitted()
    before = emitted.read_bytes()

    shop.write("shop.py", reading("new.local", GOOD))
    (shop.path / "old.local").rename(shop.path / "new.local")
    shop.minimize("test_shop.py")
    assert shop.report()["status"] == "error" and "FileNotFoundError" in shop.report()["message"]
    assert (shop.emitted(), emitted.read_bytes()) == ([emitted], before)
    assert len(list(shop.path.glob(".reproseed/runs/*/failed-state.json"))) == 1


def test_a_binary_file_is_not_stored_and_an_uncommitted_fix_names_no_commit(shop):
    shop.commit("Begin", {"test_shop.py": TEST})
    shop.write("shop.py", "open('data.db').close()\n" + BAD)
    shop.write("data.db", b"\xff\x00" + PASSWORD.encode())
    shop.minimize("test_shop.py")
    (state,) = shop.path.glob(".reproseed/runs/*/failed-state.json")
    assert json.loads(state.read_text())["files"]["data.db"] == {"mode": "100644", "lines": None}

    shop.write("shop.py", GOOD)
    shop.minimize("test_shop.py")
    assert shop.verified_on() is None


def test_a_crash_that_fewer_steps_reach_in_another_way_is_put_right_after_the_fix(shop):
    app = (
        "from types import SimpleNamespace\nITEMS = []\ndef remove(name):\n"
        "    return SimpleNamespace(status_code=500 if name not in ITEMS or BUG else 200)\n"
    )
    test = """
        import pytest
        import shop

        @pytest.mark.reproseed
        def test_remove(monkeypatch):
            monkeypatch.setattr(shop, "ITEMS", ["Tea"])
            reply = shop.remove("Tea")
            assert reply.status_code < 500
    """
    shop.commit("Add the shop", {"shop.py": app + "BUG = True\n", "test_shop.py": test})
    shop.minimize("test_shop.py")
    assert shop.report()["control"] == "crash"
    fingerprint = shop.report()["fingerprint"]

    shop.write("shop.py", app + "BUG = False\n")
    shop.minimize("test_shop.py")
    assert (shop.report()["control"], shop.report()["fingerprint"]) == ("passes-on-good-build", fingerprint)
    assert shop.pytest(*shop.emitted()).outcomes == {"passed": 1}


def test_the_command_to_resume_repeats_the_flags_that_it_needs(shop):
    good = shop.commit("Add the shop", {"shop.py": GOOD})
    shop.commit("Tidy the shop", {"shop.py": BAD, "test_shop.py": TEST.replace("@pytest.mark.reproseed", "")})
    ran = shop.minimize("--reproseed-select=failed", "--reproseed-max-replays=6")
    shop.run(*shlex.split(re.search(r"(?m)^Next: +(.*)", ran.stdout)[1]))
    assert shop.verified_on() == good


def test_a_project_with_test_in_its_name_still_has_a_history(shop):
    shop.write("test-runner/pytest.ini", "[pytest]\n")
    good = shop.with_history("test-runner/shop.py", "test-runner/test_shop.py")
    shop.minimize("test-runner", f"--reproseed-report-dir={shop.path / '.reproseed' / 'runs'}")
    assert shop.verified_on() == good


def test_the_command_to_resume_shows_no_part_of_a_password(shop):
    shop.write("conftest.py", "def pytest_addoption(parser):\n    parser.addoption('--password')\n")
    shop.with_history()
    ran = shop.minimize("--password=Maple&Heron7731", "--reproseed-max-replays=6")
    assert ran.says("--password=<redacted>") and not ran.says("Heron")
