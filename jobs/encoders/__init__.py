"""Loading, running and saving encoders. `encoder.py` is the interface, and `families.py` the list."""
