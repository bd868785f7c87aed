"""A program is a tuple of statements. A statement with a body is a `with` or a `for`."""

import dataclasses
import textwrap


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


def execute(program, names):
    exec(compile(source(program), "program.py", "exec"), names)
    return names
