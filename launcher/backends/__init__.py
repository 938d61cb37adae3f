"""The two places where jobs run: Slurm, and this machine."""
