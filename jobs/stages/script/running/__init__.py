"""One run of a user's program in a job: its folders, its process, and what it reports and saves."""
