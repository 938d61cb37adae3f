"""Fixtures for the sandbox cluster."""
