"""The study's results as text."""

from collections import Counter
from collections.abc import Sequence
from statistics import mean

from benchmarks.mutations.trial import Fault, Mode, Result


def row(result: Result) -> str:
    after = "-" if result.after is None else result.after
    return (
        f"{result.case:11} {result.mode.value:8} {result.status:21} {result.before:2} steps to {after:>2}, "
        f"best {result.best:2}, {result.replays:3} replays  {'; '.join(fault.value for fault in result.faults)}"
    ).rstrip()


def table(results: Sequence[Result]) -> str:
    """Return Markdown, with a column for each mode."""
    by_mode = {mode: [result for result in results if result.mode is mode] for mode in Mode}
    columns = {mode.value: _figures(own) for mode, own in by_mode.items() if own}
    names = next(iter(columns.values()))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(str(column[name]) for column in columns.values())] for name in names]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _figures(results: Sequence[Result]) -> dict[str, object]:
    statuses = Counter(result.status for result in results)
    faults = Counter(fault for result in results for fault in result.faults)
    emitted = [result.after for result in results if result.after is not None]
    # A wrong result can be as short as it likes.
    excess = [result.after - result.best for result in results if result.after and not result.faults]
    return {
        "Cases": len(results),
        "Statuses": ", ".join(f"{number} {status}" for status, number in statuses.most_common()),
        **{fault.value.capitalize(): faults[fault] for fault in Fault},
        "Mean steps in the long test": f"{mean(result.before for result in results):.1f}",
        "Mean steps in the result": f"{mean(emitted):.2f}" if emitted else "-",
        "Mean steps in the best possible": f"{mean(result.best for result in results):.2f}",
        "Right, and as short as the best possible": excess.count(0),
        "Right, and one step longer": excess.count(1),
        "Most steps over the best possible": max(excess, default="-"),
        "Mean replays": f"{mean(result.replays for result in results):.1f}",
    }
