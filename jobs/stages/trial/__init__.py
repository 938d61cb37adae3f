"""Fine-tuning one encoder on one task, in plain PyTorch."""
