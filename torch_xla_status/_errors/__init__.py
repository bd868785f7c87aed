"""StatusError, the reading of other libraries' error text, and the user's lines."""

from .status import Frame, StatusCode, StatusError, _unpickle, python_error

# Pickles name Frame and _unpickle by this module.
__all__ = ["Frame", "StatusCode", "StatusError", "_unpickle", "python_error"]
