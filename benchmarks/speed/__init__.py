"""Sarto's speed beside stock transformers': `python -m benchmarks.speed ROW...`."""
