pytest_plugins = ["serving", "resetting"]
