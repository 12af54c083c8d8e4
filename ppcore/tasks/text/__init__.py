"""Classifying texts, and filling their gaps."""
