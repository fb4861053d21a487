"""Proving a table's invariants, by a search of all its runs."""
