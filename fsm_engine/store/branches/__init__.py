"""The rows that tie parents to their branches."""
