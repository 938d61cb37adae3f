"""A script's code: which files those are, which of them it uses, and their copy."""
