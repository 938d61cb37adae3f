"""Watching: a run's status, the cluster's queue, and the dashboard."""
