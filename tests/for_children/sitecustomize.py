"""Each Python that a test starts imports this. They are short-lived, and spend a tenth of their time on garbage."""

import gc

gc.set_threshold(200_000)
