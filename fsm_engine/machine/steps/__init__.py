"""Running a step: its attempts, its retries, and its undo."""
