pytest_plugins = ["serving"]
