"""From a folder to what its annotation files claim, before any image is opened."""
