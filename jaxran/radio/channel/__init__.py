"""Models of the mean gain of each user."""
