"""Cleaning, sentence splitting and duplicates."""
