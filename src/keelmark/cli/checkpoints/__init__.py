"""The commands of checkpoints, and of the agents that feed them."""
