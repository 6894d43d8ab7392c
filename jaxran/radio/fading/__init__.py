"""Models of fast fading."""
