"""Trials and sweeps of any work, run by Ray Tune."""
