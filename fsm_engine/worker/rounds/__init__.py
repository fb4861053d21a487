"""A worker's database work: one commit for the outcomes that are ready, and for all that it claims."""
