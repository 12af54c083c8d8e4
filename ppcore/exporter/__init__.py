"""Writing bundles, and proving that each of their formats answers as the model does."""

from ppcore.errors import RunError


class ExportError(RunError):
    """A converter failed, or what it made does not answer as the model does."""
