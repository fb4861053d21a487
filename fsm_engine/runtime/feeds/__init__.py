"""Feeds: reading one under its lease, and looking after them all."""
