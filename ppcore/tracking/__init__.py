"""Following objects from frame to frame by their boxes, and counting them."""
