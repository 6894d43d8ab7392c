"""Models of the arrival of URLLC packets."""
