"""Random faults on the Slurm sandbox, and whether they change any result."""
