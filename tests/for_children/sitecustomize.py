"""Each Python that a test starts imports this. They are short-lived, and spend a fifth of their time on garbage."""

import gc
import sys


def freeze_as_pytest_ends(phase, _):
    """pytest then searches all objects ten times, for errors in finalizers."""
    if phase == "start" and sys._getframe().f_back and sys._getframe(1).f_code.co_name == "gc_collect_harder":
        gc.freeze()


gc.set_threshold(200_000)
gc.callbacks.append(freeze_as_pytest_ends)
