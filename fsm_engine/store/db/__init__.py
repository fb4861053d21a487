"""The interface to a database, and all that differs between the two."""
