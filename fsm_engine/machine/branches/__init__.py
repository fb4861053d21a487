"""Branches and called children."""
