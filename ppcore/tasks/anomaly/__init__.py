"""Learning from good parts alone what is unlike them."""
