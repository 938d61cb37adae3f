"""A job's life: its records, its tasks' start, signals, saving, and whether it starts again."""
