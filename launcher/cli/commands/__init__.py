"""The commands, by purpose. Each imports what is heavy when called, so that `--help` stays quick."""
