"""Finding and reading the files that data sets are made of, whatever the task."""
