"""Scenario files as subjects."""
