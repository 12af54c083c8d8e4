"""Pre- and post-processing, shared by training and deployment. Free of Paddle."""
