"""What a person can tell an instance to do."""
