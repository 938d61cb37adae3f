"""A corpus's files to clean, distinct sentences in Arrow shards."""
