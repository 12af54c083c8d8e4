"""Where a request becomes a config, a config becomes an experiment, and a model is opened."""
