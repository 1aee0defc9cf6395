"""An emitted test outlives a kill, a run for another failure, and Ctrl-C under xdist."""

import os
import random
import signal
import time

import pytest

from tests.builds.shop import BAD, GOOD, TEST, Shop
from tests.project import eventually

# Each worker's test stalls in its eighth run, by when its search has shortened the list.
STALLING = """
import itertools, pathlib, time, pytest

runs = itertools.count(1)

@pytest.mark.reproseed
def test_it():
    if next(runs) == 8: pathlib.Path(__name__ + ".stalled").touch(); time.sleep(600)  # reproseed: keep
    len("a")
    len("b")
    len("c")
    len("d")
    len("e")
    len("f")
    assert False
"""


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def test_a_kill_at_any_moment_loses_nothing_and_leaves_nothing(shop):
    shop.with_history()
    shop.make_few_runs()
    brief = TEST.replace('    cart.note = "Ring twice"\n', "").replace(
        "Cart()\n    cart.add(50)\n    cart", "Cart(); cart.add(50); cart"
    )
    shop.write("test_shop.py", brief)
    shop.minimize("test_shop.py")
    (emitted,) = shop.emitted()
    old = emitted.read_bytes()
    shop.write("test_shop.py", brief.replace("coupon(10)", "coupon(10)  # A tenth"))
    began = time.monotonic()
    shop.minimize("test_shop.py")
    seconds, new = time.monotonic() - began, emitted.read_bytes()
    assert new != old
    before, dice = shop.files(), random.Random(14)

    # Half of the moments lie in the last fifth, where the file is checked and put in place.
    for share in [dice.uniform(*span) for span in [(0.05, 0.8), (0.8, 1.0)] for _ in range(15)]:
        emitted.write_bytes(old)
        with shop.started("pytest", "test_shop.py", "--reproseed-minimize") as process:
            time.sleep(share * seconds)
            dice.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        assert emitted.read_bytes() in (old, new)
        assert sorted(path.name for path in shop.path.glob("test_*.py")) == ["test_shop.py", emitted.name]
        eventually(lambda: shop.files() == before and not shop.scratch())
    assert shop.pytest().outcomes == {"failed": 2}


def test_a_kill_during_the_check_keeps_the_earlier_test(shop):
    shop.commit("Add the shop", {"shop.py": BAD, "test_shop.py": TEST})
    shop.minimize("test_shop.py")
    (emitted,) = shop.emitted()
    old = emitted.read_bytes()
    shop.write(
        "conftest.py",
        """
        import os, time

        def pytest_runtest_setup(item):
            if "Written by" in item.path.read_text():
                os.mkdir("checking")
                time.sleep(600)
    """,
    )
    shop.write("test_shop.py", TEST.replace("Ring twice", "Knock"))

    with shop.started("pytest", "test_shop.py", "--reproseed-minimize") as process:
        eventually((shop.path / "checking").exists)
        process.kill()
    assert [path.read_bytes() for path in shop.emitted()] == [old]
    assert shop.pytest("--collect-only", "-q").says("2 tests collected")


def test_only_a_verified_result_for_the_same_failure_replaces_a_verified_test(shop):
    shop.with_history()
    shop.minimize("test_shop.py")
    (verified,) = shop.emitted()
    text = verified.read_bytes()

    shop.write("test_shop.py", TEST.replace("cart.add", "cart.ad"))
    assert shop.minimize("test_shop.py").says(f"{verified.name} stays")
    shop.write("test_shop.py", TEST)
    shop.minimize("test_shop.py", "--reproseed-good=none")
    assert (verified.read_bytes(), len(shop.emitted())) == (text, 3)
    shop.write("shop.py", GOOD)
    assert shop.pytest(verified).outcomes == {"passed": 1}


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_c_under_xdist_keeps_each_workers_best_list_and_leaves_no_process(shop, send):
    for name in ("test_a", "test_b"):
        shop.write(
            f"{name}.py", STALLING + f"pathlib.Path('{name}-%d.pid' % __import__('os').getpid()).touch()\n"
        )
    arguments = ("pytest", "--reproseed-minimize", "-p", "xdist", "-n2")
    with shop.started(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        eventually(lambda: len(list(shop.path.glob("*.stalled"))) == 2)
        send(process.pid, signal.SIGINT)
        ran = shop.finish(process)

    assert (ran.code, ran.output.count("Status:   interrupted")) == (2, 2)
    assert [len(report["keptStepIds"]) < len(report["inputStepIds"]) for report in shop.reports()] == [
        True,
        True,
    ]
    workers = [path.stem.partition("-")[2] for path in shop.path.glob("*.pid")]
    eventually(lambda: not shop.scratch() and not any(os.path.exists(f"/proc/{pid}/cwd") for pid in workers))
