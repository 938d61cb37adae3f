"""Importing this does what transformers would put off until its first model, so that forks share the work."""

from contextlib import suppress

with suppress(ImportError):  # It compiles a thousand regular expressions.
    from transformers.conversion_mapping import get_checkpoint_conversion_mapping

    get_checkpoint_conversion_mapping("bert")
