"""Giving each image one class."""
