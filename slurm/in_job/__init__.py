"""What a running task was given."""
