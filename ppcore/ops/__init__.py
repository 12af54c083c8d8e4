"""Arithmetic of boxes and masks on the host. Free of Paddle."""
