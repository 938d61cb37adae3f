"""New terms for an encoder: which words, how they enter its tokenizer, and their embeddings."""
