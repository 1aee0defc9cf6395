"""What an emitted test has that its original had not: a fault, or repeats."""

from collections.abc import Sequence

from pytest_reproseed.marked.source import Source
from pytest_reproseed.provoke.stage import Fault

_NETWORK = "reproseed_network"


def fault_lines(faults: Sequence[Fault]) -> list[str]:
    return [f"{_NETWORK}.{fault.source}" for fault in faults]


def asking_for_network(source: Source, path: Sequence[str]) -> Source:
    function = source.function(path)
    arguments = function.args
    if any(argument.arg == _NETWORK for argument in [*arguments.args, *arguments.kwonlyargs]):
        return source
    if required := arguments.args[: len(arguments.args) - len(arguments.defaults)]:
        end = source.extent(required[-1])[1]
        return source.edited([(end, end, f", {_NETWORK}")])
    start = source.text.index("(", source.line_start(function.lineno)) + 1
    return source.edited([(start, start, _NETWORK + ("" if source.text[start] == ")" else ", "))])


def fault_fixture(faults: Sequence[Fault]) -> str:
    """For a fault that must precede the fixtures, or a test that cannot take another argument."""
    lines = "".join(f"    {line}\n" for line in fault_lines(faults))
    return f"@pytest.fixture(autouse=True)\ndef provoking_fault({_NETWORK}):\n{lines}"


def repeat_fixture(runs: int) -> str:
    return (
        f"@pytest.fixture(autouse=True, params=range({runs}))\n"
        "def repeated_attempt():\n"
        '    """The failure comes only sometimes, so the test runs once for each of these."""\n'
    )


def repeated_methods(path: Sequence[str], runs: int) -> str:
    """unittest's methods cannot be parametrized."""
    owner = ".".join(path[:-1])
    return (
        "# The failure comes only sometimes, so the test runs under several names.\n"
        f"for attempt in range(1, {runs}):\n"
        f'    setattr({owner}, f"{path[-1]}_{{attempt}}", {owner}.{path[-1]})\n'
    )
