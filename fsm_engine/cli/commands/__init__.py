"""One module for each group of commands. Each imports the engine only when a command runs."""
