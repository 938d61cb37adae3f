"""The fast forward pass, on sequences packed end to end without padding."""
