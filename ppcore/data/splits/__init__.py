"""Which examples are for training and which for evaluation, and what leaks between them."""
