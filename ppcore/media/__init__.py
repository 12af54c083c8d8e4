"""Reading and writing images and video. Free of Paddle."""
