"""A recipe with `vary` as one submission, and as one run for each variant."""
