"""The job of `sarto doctor`."""
