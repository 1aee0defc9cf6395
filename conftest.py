"""What the tests and the examples share."""

import os

# These hold tests that fail on purpose, with settings of their own. Other tests run them in new processes.
collect_ignore = ["tests/corpus", "tests/flaky_cases", "tests/real", "tests/samples"]


def pytest_configure() -> None:
    """No test or example, and no agent that one of them starts, may spend the developer's money."""
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        del os.environ[name]
