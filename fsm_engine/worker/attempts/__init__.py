"""Running attempts: calling steps, giving up on them, and reading how they ended."""
