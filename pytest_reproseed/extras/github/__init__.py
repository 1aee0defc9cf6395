"""One issue for each bug: the REST client, the issue's text, and finding the issue again."""
