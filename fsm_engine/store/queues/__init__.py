"""The rows through which workers find and share work."""
