"""Choosing which predictions of a dense head learn which object."""
