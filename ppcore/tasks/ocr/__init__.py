"""Reading the text in images of single lines."""
