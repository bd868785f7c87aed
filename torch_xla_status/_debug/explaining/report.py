"""What explain() has found."""

import dataclasses

from ..observing.places import Place
from ..observing.tables import any_layer, short_place, table
from .advice import CURES, RECOMPILES, is_in_evaluation
from .strict import StrictMode


@dataclasses.dataclass
class Finding:
    """Something that slowed the run, at one place.

    Attributes:
        kind: "recompile", "fallback", "read", "no sync" or "upload".
        op: The op that changed, that ran on the CPU, or that read.
        file, line: The program's line. For a backward op, that of its forward.
        module: The path of the running module. `layers.*.mlp` stands for several.
        library_file, library_line: Where it happened in a library that the line has called.
        detail: What happened the first time.
        count: How often it happened.
        seconds: How long the program waited for the graphs that it compiled or ran.
    """

    kind: str
    op: str
    file: str
    line: int
    module: str
    detail: str
    count: int = 0
    seconds: float = 0.0
    library_file: str = ""
    library_line: int = 0


class Explanation:
    """The report of explain(). Print it for a table."""

    def __init__(self) -> None:
        self._findings: dict[tuple[object, ...], Finding] = {}
        self._runs = self._compiles = self._eager_compiles = 0
        self._strict: StrictMode | None = None
        self._is_open = True

    @property
    def findings(self) -> list[Finding]:
        """One entry for each cause and place, worst first."""
        return sorted(self._findings.values(), key=lambda finding: -finding.seconds)

    def _add(
        self, cause: str, op: str, place: Place, detail: str, seconds: float, count: int
    ) -> None:
        file, line = place.line or ("", 0)
        layers, library = any_layer(place.module), place.library or ("", 0)
        kind = "recompile" if cause in RECOMPILES else cause
        new = Finding(kind, op, file, line, place.module, detail, 0, 0.0, *library)
        known = self._findings.setdefault((cause, op, file, line, layers, library), new)
        if known.module != place.module:
            known.module = layers
        known.count += count
        known.seconds += seconds

    def __str__(self) -> str:
        noun = "graph" if self._runs == 1 else "graphs"
        graphs = f"Ran {self._runs} {noun}, and compiled {self._compiles}"
        if self._findings:
            rows = [["what", "times", "seconds", "where", "why"]]
            for each in self.findings:
                library = each.library_file, each.library_line
                where = short_place(each.file, each.line, each.module, *library)
                rows.append([each.kind, str(each.count), f"{each.seconds:.3f}", where, each.detail])
            causes = {cause for cause, *_ in self._findings}
            if any(is_in_evaluation(each.op, each.library_file) for each in self.findings):
                causes.add("evaluation")
            cures = [cure for cause, cure in CURES.items() if cause in causes]
            lines = [f"{graphs}. What slowed the run, worst first:", *table(rows), *cures]
        else:
            lines = [f"{graphs}: no recompile, no CPU fallback and no read in mid-step."]
        if self._eager_compiles:
            lines.append(
                f"Eager mode compiled {self._eager_compiles} more, which are not explained."
            )
        return "\n".join(lines)

    __repr__ = __str__
