"""Sentences to training sequences, and their order."""
