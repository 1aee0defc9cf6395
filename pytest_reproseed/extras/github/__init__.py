"""Keep one issue for each bug: word it, file it and find it again."""
