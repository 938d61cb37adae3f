"""Saved models: loading, predicting, scoring and exporting."""
