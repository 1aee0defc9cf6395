"""Masking text: the secrets in it, and the parts that differ from run to run."""
