"""A workspace: its runs, its lock and its garbage."""
