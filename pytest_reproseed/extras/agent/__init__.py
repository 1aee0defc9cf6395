"""Record a coding agent's run at its model API, and replay, check, minimize and fix it."""
