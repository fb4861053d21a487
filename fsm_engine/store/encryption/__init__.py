"""Encryption at rest: the cipher, the keyring, and changing keys."""
