"""A base encoder, from the hub or a folder."""
