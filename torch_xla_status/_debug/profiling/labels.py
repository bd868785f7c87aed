"""Where an instruction came from, as text that survives in XLA's `op_name`."""

import functools
import json
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

PHASES = FORWARD, BACKWARD, OPTIMIZER = "forward", "backward", "optimizer"
WEIGHTS, STATE, GRADIENTS = "weights", "optimizer state", "gradients"

_LABEL = re.compile(r"@([^@]+)@")


class Label(NamedTuple):
    op: str = ""
    file: str = ""
    line: int = 0
    module: str = ""
    library_file: str = ""
    library_line: int = 0
    phase: str = FORWARD
    holds: str = ""  # Of an input: WEIGHTS, STATE or GRADIENTS. It then has only a module.


@functools.lru_cache(maxsize=1 << 14)
def encoded(*fields: str | int) -> str:
    """Takes a Label's fields, which spares each op the making of one."""
    return f"@{quote(json.dumps(fields, separators=(',', ':')), safe='[],/')}@"


@functools.lru_cache(maxsize=1 << 14)
def decoded(op_name: str) -> Label | None:
    found = _LABEL.search(op_name)
    return Label(*json.loads(unquote(found[1]))) if found else None
