"""The login node: commands, planning, backends, status and reports."""
