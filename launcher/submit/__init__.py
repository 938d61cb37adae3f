"""From a recipe to queued jobs, and from those to the run's end."""
