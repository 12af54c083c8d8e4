"""The runs that the verbs start from an experiment."""
