"""Imports the optional packages as stock does, and names the one that is missing."""

import functools
import importlib
from typing import Any

from torch_xla._internal import jax_workarounds

from .._errors import StatusCode, python_error


@functools.cache
def require(op: str, package: str) -> Any:
    """Returns `jax` or `torchax`. Stock starts its runtime first, or JAX would take the TPU."""
    jax_workarounds.jax_import_guard()
    try:
        with jax_workarounds.jax_env_context():
            return importlib.import_module(package)
    except ModuleNotFoundError as error:
        name = str(error.name).partition(".")[0]
        detail = f"expected the package `{name}` to be installed. Run `pip install {name}`."
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION, ImportError) from error
