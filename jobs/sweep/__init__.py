"""Fine-tuning trials and sweeps on a private Ray cluster."""
