"""StatusError, the reading of other libraries' error text, and the user's lines."""

from .status import StatusCode, StatusError, python_error

__all__ = ["StatusCode", "StatusError", "python_error"]
