"""A task's labelled files, checked; and in the report, its models' scores."""
