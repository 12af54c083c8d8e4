"""Predicting numbers from the rows of a table."""
