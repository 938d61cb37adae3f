"""What a job asks for, its script, and its submission."""
