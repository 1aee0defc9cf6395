"""--reproseed-select takes tests that have no marker."""

from tests.builds.shop import BAD, GOOD, TEST, Shop

UNMARKED = (
    TEST.replace("@pytest.mark.reproseed\n", "") + "\n\ndef test_empty():\n    assert Cart().total() == 0\n"
)


def statuses(shop):
    return {report["nodeId"].partition("::")[2]: report["status"] for report in shop.reports()}


def test_only_the_failing_tests_are_taken_and_never_an_emitted_one(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.commit("Add the shop", {"shop.py": GOOD})
    shop.commit("Tidy the shop", {"shop.py": BAD, "test_shop.py": UNMARKED})
    assert shop.minimize().says("--reproseed-select=failed")
    assert statuses(shop) == {}
    shop.minimize("--reproseed-select=failed")
    assert statuses(shop) == {"test_total": "verified-one-minimal"}
    assert shop.minimize("--reproseed-select=all").outcomes == {"failed": 2, "passed": 1}
    assert statuses(shop) == {"test_total": "verified-one-minimal", "test_empty": "no-reproducible-failure"}
    assert len(shop.emitted()) == 1


def test_an_unmarked_test_is_finished_after_the_fix_from_the_steps_that_were_found_before(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.commit("Add the shop", {"shop.py": BAD, "test_shop.py": UNMARKED})
    shop.minimize("--reproseed-select=failed")
    before = shop.report()
    shop.write("shop.py", GOOD)
    shop.minimize("--reproseed-select=failed")
    shop.verified_on()
    first = next(replay for replay in shop.report()["replays"] if replay["phase"] == "search")
    assert (before["status"], first["stepIds"]) == ("unconfirmed", before["shortestStepIds"])
