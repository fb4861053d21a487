"""The worker: claims what is due, runs steps, and commits their outcomes together."""
