"""Other versions of the user's project: finding one in git, laying it out, and bisecting."""
