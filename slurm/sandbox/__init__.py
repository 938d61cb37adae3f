"""A real two-node Slurm cluster on one machine, to try Sarto on and to test it."""
