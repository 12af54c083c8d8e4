"""Editing the labels of a set: what `ppcore.edit` gives, and `ppcore ui` shows."""
