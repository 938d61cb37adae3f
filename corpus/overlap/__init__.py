"""Text that is nearly the same as other text: a corpus's near-duplicates, and its overlap with tasks."""
