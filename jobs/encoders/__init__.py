"""Loading, running and saving encoders."""
