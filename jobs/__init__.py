"""What runs in an allocation: the stages, their runtime, and the store that they publish to."""
