"""What scenarios and marked tests share: their contract with the plugin, and writing a test file."""
