"""The runs and the queue as a live, read-only web page, and as metrics."""
