"""All the SQL, and none of the rules."""
