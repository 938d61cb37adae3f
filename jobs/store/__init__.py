"""Finished stages by their keys, and the runs that refer to them."""
