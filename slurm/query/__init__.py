"""Asking Slurm about jobs, nodes and accounting."""
