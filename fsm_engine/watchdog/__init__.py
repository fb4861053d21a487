"""Finds what is stuck, keeps an alert for it, and tells a person."""
