"""Users' files in, Arrow out: readers, cleaning, shards, terms and sample order."""
