"""The whole cluster's queue: everyone's jobs, what is free, and what was used."""
