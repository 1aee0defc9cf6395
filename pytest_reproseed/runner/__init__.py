"""Running tests for a minimization: an item again in this process, or a file in a child pytest."""

CHILD_VARIABLE = "REPROSEED_CHILD"
"""In a child pytest, this names the file with its instructions."""
