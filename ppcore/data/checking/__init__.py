"""What the check of every image set shares: its problems, its result and its cache."""
