"""Live progress: one updating line on a terminal, plain lines anywhere else."""

import sys
import time
from math import log2

import pytest

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger

# CI services end a job that is silent for long.
_HEARTBEAT_SECONDS = 30
_LEAST_PAUSE_SECONDS = 2
_WORTH_SAYING_SECONDS = 5
# The artifacts and the runs in new pytests take about as long as so many replays.
_LAST_REPLAYS = 8


class Progress:
    def __init__(self, config: pytest.Config, name: str) -> None:
        self._name = name
        self._worker = hasattr(config, "workerinput")
        self._terminal = None if self._worker else config.pluginmanager.get_plugin("terminalreporter")
        self._live = bool(self._terminal and sys.stdout.isatty())
        self._width = config.get_terminal_writer().fullwidth - 1 if self._terminal else 0
        self._began = self._said_at = time.monotonic()
        self._said: dict[Phase, int] = {}
        """So many steps were left when each phase was last named."""
        self._total = 0
        self._line_in_use = False

    def begin(self, steps: int) -> None:
        self._total = steps
        if self._worker:
            # The controller may be in the middle of its row of letters.
            print(file=sys.stderr)
        self.say(f"minimizing {steps} steps" + ("" if self._worker else f" of {self._name}"))

    def before_replay(self, phase: Phase, ledger: Ledger) -> None:
        now, left = time.monotonic(), sum(step < self._total for step in ledger.best)
        text = (
            f"{phase.value}, replay {len(ledger.replays) + 1}, {left} of {self._total} steps left, "
            f"{now - self._began:.0f} s{_time_left(phase, ledger, left)}"
        )
        if self._live:
            self._rewrite(f"reproseed: {text}")
            return
        pause = _HEARTBEAT_SECONDS if self._said.get(phase) == left else _LEAST_PAUSE_SECONDS
        if phase not in self._said or now - self._said_at > pause:
            self._said[phase], self._said_at = left, now
            self.say(text)

    def say(self, text: str) -> None:
        if self._worker:
            print(f"reproseed: {self._name}: {text}", file=sys.stderr, flush=True)
        elif self._terminal:
            self.end()
            self._terminal.ensure_newline()
            if self._terminal.config.get_terminal_writer().width_of_current_line:
                self._terminal.write("\n")
            self._terminal.write(f"reproseed: {text}\n", flush=True)

    def end(self) -> None:
        if self._line_in_use:
            self._rewrite("")

    def _rewrite(self, text: str) -> None:
        # Past pytest's writer, which would count these characters as part of its own line.
        sys.stdout.write(f"\r{text[: self._width]:<{self._width}}\r")
        sys.stdout.flush()
        self._line_in_use = bool(text)


def _time_left(phase: Phase, ledger: Ledger, steps: int) -> str:
    """Guess from the latest replays. Until the search begins, it is not known which way the run will take."""
    if not ledger.outcomes(Phase.SEARCH) or phase in (Phase.BASELINE, Phase.PROVOKE):
        return ""
    latest = [event.seconds for event in ledger.replays[-10:]]
    proved, verified = len(ledger.outcomes(Phase.PROOF)), len(ledger.outcomes(Phase.VERIFY))
    # A result has some six steps, and each takes a bisection to find and two replays to prove.
    kept = min(steps, 6)
    searching = 0 if proved or verified else kept * log2(max(2, steps / max(1, kept)))
    replays = (
        searching + (0 if verified else max(0, 2 * kept - proved)) + max(0, 5 - verified) + _LAST_REPLAYS
    )
    seconds = replays * sum(latest) / len(latest)
    return f", about {seconds:.0f} s to go" if seconds >= _WORTH_SAYING_SECONDS else ""
