"""A bug in new code has no good past, but it has a good future."""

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
