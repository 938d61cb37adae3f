"""Metrics to experiment trackers. Jobs only write files, and the login node sends what is new in them."""
