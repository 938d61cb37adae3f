"""Several models that answer as one, built from their stored probabilities. Nothing here needs torch."""
