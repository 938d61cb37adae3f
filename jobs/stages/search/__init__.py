"""A sweep: every trial's dev scores, and the winner."""
