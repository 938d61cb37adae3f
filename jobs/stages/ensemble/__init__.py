"""Members' stored probabilities to a model that answers for them all."""
