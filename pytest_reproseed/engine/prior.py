"""Where the next needed step probably is, walking left from the last one found."""

# The chance that each further step ends the gap, when needed steps sit together.
_CLOSE = 0.5
_FEW = 8


class Prior:
    """A mix of two guesses: needed steps are few and scattered, or they sit next to each other."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._found = 0
        self._scanned = 0
        self._together = 0.5

    def weights(self, undecided: int) -> list[float]:
        """Entry c is the chance that exactly the first c undecided steps have to stay for now."""
        scattered, together = self._guesses(undecided)
        share = self._together if self._found else 0.0
        return [share * near + (1 - share) * far for near, far in zip(together, scattered, strict=True)]

    def learn(self, undecided: int, cut: int) -> None:
        """The last needed step among `undecided` was number `cut`."""
        if self._found:
            scattered, together = self._guesses(undecided)
            near, far = self._together * together[cut], (1 - self._together) * scattered[cut]
            # Both underflow on a gap of thousands of steps, which is no cluster.
            share = near / (near + far) if near else 0.0
            # Neither guess is ever ruled out: a run may have several clusters.
            self._together = min(0.98, max(0.02, share))
        self._found += 1
        self._scanned += undecided - cut + 1

    def _guesses(self, undecided: int) -> tuple[list[float], list[float]]:
        scattered, together = [0.0] * (undecided + 1), [0.0] * (undecided + 1)
        far = 1.0
        # A cluster ends somewhere, and then there is usually nothing more. A long one ends sooner.
        # But a list that has needed more than a few steps will probably need more yet.
        ended = min(0.06 * self._found, 0.5 ** max(1, self._found - _FEW + 1))
        near = 1 - ended
        for cut in range(undecided, 0, -1):
            scanned = self._scanned + undecided - cut
            hazard = min(0.9, (6 + self._found) / (2 * self._size + 1 + scanned))
            scattered[cut], together[cut] = far * hazard, near * _CLOSE
            far, near = far * (1 - hazard), near * (1 - _CLOSE)
        scattered[0], together[0] = far, near + ended
        return scattered, together
