"""Learning a scheduler: the environment of one decision a step, and a trainer."""
