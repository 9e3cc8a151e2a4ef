"""Writes the committed copies of the public surface, unless that would hide a break: `make promises`."""

import json
import sys
from pathlib import Path

from tests.promises.breaks import find_breaks
from tests.promises.surfaces import SURFACES

FOLDER = Path(__file__).with_name("promised")


def read_copy(name, folder=FOLDER):
    return json.loads((folder / f"{name}.json").read_text("utf-8"))


def write_copies(surfaces, folder=FOLDER, *, over_breaks=False):
    """Return the breaks. If there is one, nothing is written."""
    breaks = [
        f"{name}: {found}"
        for name, surface in surfaces.items()
        if (folder / f"{name}.json").exists()
        for found in find_breaks(read_copy(name, folder), surface)
    ]
    if over_breaks or not breaks:
        folder.mkdir(exist_ok=True)
        for name, surface in surfaces.items():
            (folder / f"{name}.json").write_text(_one_line_each(surface), "utf-8")
    return breaks


def _one_line_each(surface):
    def lines(entries):
        return ",".join(f"\n{json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries))

    return "{" + ",\n".join(f'"{part}": {{{lines(entries)}\n}}' for part, entries in surface.items()) + "}\n"


if __name__ == "__main__":
    over_breaks = sys.argv[1:] == ["--over-breaks"]
    breaks = write_copies({name: read() for name, read in SURFACES.items()}, over_breaks=over_breaks)
    for found in breaks:
        print(found)
    if breaks and not over_breaks:
        sys.exit("These break what is promised, so nothing was written. See docs/reference/compatibility.md.")
