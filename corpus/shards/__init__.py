"""A corpus's files to Arrow shards of sentences."""
