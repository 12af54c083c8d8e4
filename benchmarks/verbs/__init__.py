"""The time and memory of each verb of each task, beside its floor."""
