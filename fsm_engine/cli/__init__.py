"""The `fsm` command."""
