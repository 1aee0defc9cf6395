"""What scenarios and marked tests have in common: the protocol, a replay's record, and writing a test file."""
