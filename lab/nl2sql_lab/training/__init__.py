"""Training of the rewriter and the planner. Only `neural` needs the `train` extra."""
