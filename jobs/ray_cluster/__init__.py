"""A private Ray cluster inside an allocation."""
