"""Files of texts as data sets."""
