"""Scoring a chain of models, whose task is otherwise that of its first."""
