"""From a model's probabilities to answers, scores and stored predictions. Nothing here needs torch."""
