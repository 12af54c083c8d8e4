"""Checking a data set, or a config against its data, without training."""
