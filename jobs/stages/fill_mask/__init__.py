"""How well encoders guess masked words."""
