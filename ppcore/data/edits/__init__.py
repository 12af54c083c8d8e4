"""What a person changes in a set. It is kept apart from the set's own files, and read on top of them."""
