"""Photos of good parts, and any of bad ones."""
