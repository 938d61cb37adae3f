"""From YAML files and overrides to a checked recipe or site."""
