"""The read side, which the engine, the command line and the Monitor share."""
