"""The label formats, one to a file."""
