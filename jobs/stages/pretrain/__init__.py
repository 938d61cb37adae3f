"""Masked-language-model training on DeepSpeed's engine, one process a rank."""
