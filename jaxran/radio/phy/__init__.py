"""Models of the link: what schedulers are told of the channel, and what users decode."""
