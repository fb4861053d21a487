"""The Monitor and the HTTP API. They need the extra `web`."""
