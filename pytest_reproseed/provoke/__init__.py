"""Failures that come only sometimes, or not at all: find the fault that brings them out."""
