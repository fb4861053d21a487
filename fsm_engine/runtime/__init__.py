"""Joins the rules to the store: read, decide, apply."""
