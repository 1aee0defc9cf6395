"""A replay's time limit beside pytest-timeout's."""


def test_a_timeout_on_the_function_alone_leaves_each_replay_our_own_alarm(project):
    project.ini(timeout=500, timeout_func_only="true")
    project.write(
        "conftest.py",
        """
        import signal, pytest

        @pytest.fixture
        def log_the_alarm():
            return lambda: print(signal.getsignal(signal.SIGALRM).__module__, file=open("alarms", "a"))
        """,
    )
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.reproseed
        def test_it(log_the_alarm):
            log_the_alarm()
            assert False

        def test_later(log_the_alarm):
            log_the_alarm()
        """,
    )
    project.minimize("--reproseed-max-replays=2")
    own, *replays, later = (project.path / "alarms").read_text().split()
    assert (own, later) == ("pytest_timeout", "pytest_timeout")
    assert set(replays) == {"pytest_reproseed.runner.interrupts"}
