"""Putting results in words, for the command line and the Monitor alike. Whoever shows the text escapes it."""
