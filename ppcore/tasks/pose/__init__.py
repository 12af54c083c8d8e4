"""The keypoints of one object in a crop."""
