"""Turn an issue into a test that is shown, in the sandbox, to fail at one commit."""
