"""Images with one class each: `folders` and `lists` read the labels, and `source` checks them."""
