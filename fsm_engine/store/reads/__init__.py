"""Searches and figures across many instances."""
