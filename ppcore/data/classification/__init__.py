"""Images with one class each: `folders`, `lists` and `tables` read the labels, and `source` checks them."""
