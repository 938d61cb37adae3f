"""What runs in an allocation: one module or subpackage a stage, and the store they publish to."""
