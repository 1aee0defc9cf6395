"""The functions that a defect test may carry, so that it needs nothing but pytest.

Each reads a value as `marked.failure` does. They import for themselves, which leaves the module's imports in their order.
"""

SUPPORT = {
    "failed_comparisons": '''
failed_comparisons = []


@pytest.fixture(autouse=True)
def keeping_operands(request):
    """pytest's message cuts long values short, so they are taken from its hook."""

    class Keeper:
        def pytest_assertrepr_compare(self, op, left, right):
            pair = (right, left) if op in ("in", "not in") else (left, right)
            failed_comparisons.append([repr(value) for value in pair])

    request.config.pluginmanager.register(keeper := Keeper())
    yield
    request.config.pluginmanager.unregister(keeper)
''',
    "operands_of": '''
def operands_of(raised):
    """Return what unittest has compared, since its message cuts long values short."""
    frames = (entry.locals for entry in raised.traceback)
    seen = [names for names in frames if {"first", "second"} <= set(names)][-1]
    return [repr(value) for value in (seen["first"], seen["second"])]
''',
    "actual_value_in": '''
def actual_value_in(raised):
    """Return what Playwright has found."""
    import re

    ending = r" ?(\\nError: |\\nCall log:|\\nAria snapshot:|\\Z)"
    return re.search(rf"(?s)\\nActual value: (.*?){ending}", str(raised.value))[1]
''',
    "negated_value": '''
def negated_value(raised, name=None):
    """Return the value of `assert not value`, which pytest's message may cut short."""
    frame = raised.traceback[-1].frame
    seen = {**frame.f_globals, **frame.f_locals}
    if not name:
        # pytest numbers the parts of an assertion, and the last is the whole.
        parts = [key for key in seen if "@py_assert" in key and seen[key] is not None]
        name = sorted(parts, key=lambda key: int(key[10:]))[-2]
    return repr(seen[name])
''',
    "ordered_repr": '''
def ordered_repr(value):
    """The order of a set changes from process to process."""
    if isinstance(value, (set, frozenset)) and value:
        return "{" + ", ".join(sorted(map(ordered_repr, value))) + "}"
    if type(value) is dict:
        pairs = (f"{key!r}: {ordered_repr(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(ordered_repr, value)) + "]"
    if type(value) is tuple:
        return f"({', '.join(map(ordered_repr, value))}{',' * (len(value) == 1)})"
    return repr(value)
''',
    "masked": '''
def masked(text, after, until):
    """Leave out a part that is secret, or that differs from run to run."""
    import re

    return re.sub(f"(?s)(?<={after}).+?(?={until})", "<*>", text)
''',
    "digest": '''
def digest(text):
    """Stand for a value that is too long to spell out."""
    import hashlib

    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
''',
}
