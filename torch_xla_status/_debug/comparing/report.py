"""What compare() has found."""

import collections
import dataclasses

from ..observing.places import Place
from ..observing.tables import short_place, table


@dataclasses.dataclass
class Difference:
    """An op at one place, whose results differ from CPU's.

    Attributes:
        op: Its name in ATen, such as "elu_backward".
        file, line: The program's line. For a backward op, that of its forward.
        module: The path of the running module, such as "layers.3.mlp". Empty outside any.
        error: The largest distance from CPU's value. Infinite for a NaN, shape or dtype.
        relative_error: `error` over the largest of CPU's values.
        what: The result or the mutated argument that has this error.
        count: How many calls differed.
    """

    op: str
    file: str
    line: int
    module: str
    error: float
    relative_error: float
    what: str
    count: int = 1


class Comparison:
    """The report of compare(). Print it for a table."""

    def __init__(self) -> None:
        self._differences: dict[tuple[object, ...], Difference] = {}
        self._compared = 0
        self._skipped: dict[str, collections.Counter[str]] = {}

    @property
    def differences(self) -> list[Difference]:
        """One entry for each op and place, in program order."""
        return list(self._differences.values())

    def _skip(self, op: str, reason: str) -> None:
        self._skipped.setdefault(reason, collections.Counter())[op] += 1

    def _add(self, op: str, place: Place, error: float, relative: float, what: str) -> None:
        file, line = place.line or ("", 0)
        new = Difference(op, file, line, place.module, error, relative, what)
        known = self._differences.setdefault((op, file, line, place.module), new)
        if known is not new:
            known.count += 1
            if error > known.error:
                known.error, known.relative_error, known.what = error, relative, what

    def __str__(self) -> str:
        rows = [["op", "where", "what", "error", "relative", "calls"]]
        for each in self.differences:
            where = short_place(each.file, each.line, each.module)
            sizes = f"{each.error:.2g}", f"{each.relative_error:.2g}"
            rows.append([each.op, where, each.what, *sizes, str(each.count)])
        found = len(rows) - 1
        verdict = {0: "no differences.", 1: "1 difference:"}.get(found, f"{found} differences:")
        lines = [f"Compared {self._compared} calls with CPU: {verdict}"]
        lines += table(rows) if found else []
        for reason, ops in self._skipped.items():
            listed = ", ".join(f"{op} ({count})" for op, count in ops.most_common())
            lines.append(f"Not compared, {reason}: {listed}.")
        return "\n".join(lines)

    __repr__ = __str__
