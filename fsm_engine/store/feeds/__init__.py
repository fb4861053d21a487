"""Feeds: the named readers of the audit log, and what each has yet to read."""
