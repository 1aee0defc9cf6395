"""Under xdist, workers with no test left replay the candidates of one that is being minimized."""

import pytest

from tests.builds.shop import BAD, GOOD, SHORT, Shop

TEST = """
import os
import time

import pytest
from shop import Cart


@pytest.fixture(autouse=True)
def app(worker_id):
    with open(os.environ["LOG"], "a") as log:
        print(worker_id, file=log)
    # The worker that minimizes waits until the other has begun its trial.
    for _ in range(3000):
        runs = open(os.environ["LOG"]).read().split()
        if runs.count(runs[0]) < 5 or len(set(runs) - {{"master"}}) > 1:
            break
        time.sleep(0.01)
    time.sleep(0.05)
    is_spare = worker_id not in (runs[0], "master")
    {on_the_spare_worker}


@pytest.mark.reproseed
def test_total():
    cart = Cart()
    cart.add(50)
    cart.note = "Ring"
    cart.coupon(10)
    cart.note = "Ring twice"
    assert cart.total() == 45
"""


def minimized(tmp_path, on_the_spare_worker):
    shop = Shop(tmp_path / "shop")
    shop.env |= {"LOG": str(log := tmp_path / "workers.log")}
    shop.env["PYTEST_ADDOPTS"] += " -p xdist.plugin"
    shop.commit("Add the shop", {"shop.py": GOOD})
    test = TEST.format(on_the_spare_worker=on_the_spare_worker)
    shop.commit("Tidy the shop", {"shop.py": BAD, "test_shop.py": test})
    assert shop.minimize("-n2", "--max-worker-restart=1").outcomes == {"failed": 1}
    assert (shop.report()["status"], shop.kept()) == ("verified-one-minimal", SHORT)
    runs = log.read_text().split()
    parallel = [replay for replay in shop.report()["replays"] if replay["pace"] == "parallel"]
    return parallel, len(runs) - runs.count(runs[0]) - runs.count("master")


def test_an_idle_worker_takes_its_share_of_the_replays(tmp_path):
    parallel, on_the_spare_worker = minimized(tmp_path, "pass")
    assert {"proof", "verify"} <= {replay["phase"] for replay in parallel}
    assert on_the_spare_worker >= 1 + len(parallel) // 3


def test_a_worker_on_which_the_whole_test_ends_differently_is_not_used(tmp_path):
    assert minimized(tmp_path, "if is_spare: Cart.total = lambda self: 7") == ([], 1)


@pytest.mark.parametrize("trouble", ["Cart.total = lambda self: 45", "os._exit(1)"])
def test_a_worker_that_goes_wrong_after_its_trial_does_not_change_the_result(tmp_path, trouble):
    parallel, _ = minimized(tmp_path, f"if is_spare and runs.count(worker_id) > 1: {trouble}")
    assert parallel
