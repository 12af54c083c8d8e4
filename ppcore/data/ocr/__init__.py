"""Images of single lines of text, and the characters in them."""
