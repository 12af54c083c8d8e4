"""Holding annotations against their images, and a set against the model that will learn it."""
