"""Fails if a C++ file includes a header from a folder that is not below its own."""

import re
import sys
from pathlib import Path

# From the top down. Folders that share a line may not use each other.
LAYERS = [
    ["python"],
    ["tensor_methods", "checks", "corrections", "dispatch", "graph", "observe"],
    ["base"],
    ["status"],
]
DEPTHS = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"(.+?)"|<(.+?)>)', re.MULTILINE)


def faults(root: Path) -> list[str]:
    found = []
    for file in sorted([*root.rglob("*.h"), *root.rglob("*.cpp")]):
        own = file.relative_to(root).parts[0]
        if own not in DEPTHS:
            found.append(f"{file}: give {own} a place in the LAYERS of {Path(__file__).name}.")
            continue
        for quoted, bracketed in INCLUDE.findall(file.read_text()):
            used = (quoted or bracketed).partition("/")[0]
            is_ours = bool(quoted) or used in DEPTHS
            if is_ours and used != own and DEPTHS.get(used, -1) <= DEPTHS[own]:
                found.append(f"{file}: {quoted or bracketed} is not in a folder below {own}/.")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
