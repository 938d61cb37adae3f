"""Labelled data: a task's folder, its labels and its spans."""
