"""A corpus, or a task's texts, to sequences of an encoder's ids."""
