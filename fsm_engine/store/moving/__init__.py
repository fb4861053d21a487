"""Copying one database into another."""
