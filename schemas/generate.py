"""Writes the published schemas from the models, unless that would break a reader or a writer."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetwire_schemas.compatibility import breaks
from fleetwire_schemas.published import FOLDERS, documents


def read_published(folder: Path) -> dict[str, Any]:
    files = [file for name in FOLDERS for file in sorted(folder.glob(f"{name}/*"))]
    return {file.relative_to(folder).as_posix(): json.loads(file.read_bytes()) for file in files}


def problems(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}: {problem}"
        for name in old
        for problem in (breaks(old[name], new[name]) if name in new else ["it is gone"])
    ]


def generate(folder: Path) -> None:
    new = documents()
    if found := problems(read_published(folder), new):
        sys.exit("\n".join(["Nothing was written: only optional fields may be added.", *found]))
    for name, document in new.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(document, indent=2) + "\n")


if __name__ == "__main__":
    generate(Path(__file__).parent)
