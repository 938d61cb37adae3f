"""The typed recipe and site, their loading, and the presets."""
