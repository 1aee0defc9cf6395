"""Getting a scenario without writing one: recording a visit, and importing another tool's recording."""
