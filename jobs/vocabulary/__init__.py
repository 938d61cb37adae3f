"""Tokenizers with other tokens than their base has: trimmed, or trained anew."""
