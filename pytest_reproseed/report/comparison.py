"""Word a failed comparison, so that `status < 500` does not read as "actual 500, expected 500".

A failure keeps its bare operands, of which fingerprints and stored checks are made. A further fact says how to read
them, and is folded into them wherever they are shown.
"""

from collections.abc import Iterable

from pytest_reproseed.engine.outcome import Fact

READING = "reading of the operands"
"""For each comparison, this fact has what must hold of the actual value, such as `<`."""
UNCUT = "uncut asserted"
"""This fact has the value of an `assert not`, which its message may cut short. It is compared, and not shown."""
SWAPPED = "swapped "
"""This goes before an operator if the operand that is stored as the actual one is the test's constant."""
UNKNOWN = "unknown"
SEPARATOR = "; "


def as_read(facts: Iterable[tuple[str, Fact]]) -> dict[str, Fact]:
    shown = {name: fact for name, fact in facts if name != UNCUT}
    if READING not in shown:
        return shown
    readings = str(shown.pop(READING)).split(SEPARATOR)
    actuals, expecteds = (
        str(shown[name]).split(SEPARATOR) if len(readings) > 1 else [str(shown[name])]
        for name in ("actual", "expected")
    )
    if UNKNOWN in readings or not len(readings) == len(actuals) == len(expecteds):
        return {"compared with" if name == "expected" else name: fact for name, fact in shown.items()}
    actual, expected = map(SEPARATOR.join, zip(*map(_read, readings, actuals, expecteds), strict=True))
    return shown | {"actual": actual, "expected": expected}


def _read(reading: str, actual: str, expected: str) -> tuple[str, str]:
    operator = reading.removeprefix(SWAPPED)
    if operator != reading:
        actual, expected = expected, actual
    return actual, expected if operator == "==" else f"{operator} {expected}"
