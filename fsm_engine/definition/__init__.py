"""The definition format: reading, checking and drawing it. No database and no clock."""
