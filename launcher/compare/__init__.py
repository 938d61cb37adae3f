"""Runs side by side: `sarto compare`, and the report of a recipe with `vary`."""
