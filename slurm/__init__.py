"""All that knows Slurm: submission, queries, signals and ranks in a job, and a sandbox cluster."""
