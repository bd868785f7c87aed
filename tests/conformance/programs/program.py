"""A program is a tuple of statements. A statement with a body is a `with` or a `for`."""

import dataclasses
import os
import textwrap

# failed_step() has a custom call that the compiler refuses. If the CPU compiler's parallel fusion
# emitters are at work when it does, the heap is corrupted, on stock too.
_SERIAL_EMITTERS = "--xla_cpu_use_fusion_emitters=false"


@dataclasses.dataclass(frozen=True)
class Statement:
    text: str
    body: tuple = ()


def source(program):
    return "".join(f"{s.text}\n{textwrap.indent(source(s.body), '    ')}" for s in program)


def walk(program):
    for statement in program:
        yield statement
        yield from walk(statement.body)


def replaced(program, old, new):
    """Puts the statements `new` in the place of `old`, and drops a block that is left empty."""
    result = []
    for statement in program:
        if statement is old:
            result.extend(new)
        elif not any(each is old for each in walk(statement.body)):
            result.append(statement)
        elif body := replaced(statement.body, old, new):
            result.append(Statement(statement.text, body))
    return tuple(result)


def namespace(prelude):
    public = {name: value for name, value in vars(prelude).items() if not name.startswith("_")}
    return public | {"__name__": "__main__"}


def on_each_rank(prelude, program, function):
    """Returns a list of what `function()` gives on each replica that the program has."""
    has_two = "two_replicas(" in source(program)
    return prelude.on_two_replicas(function) if has_two else [function()]


def execute(program, names):
    text, flags = source(program), os.getenv("XLA_FLAGS", "")
    if "failed_step(" in text and _SERIAL_EMITTERS not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {_SERIAL_EMITTERS}"
    exec(compile(text, "program.py", "exec"), names)
    return names
