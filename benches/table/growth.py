"""The table of each case at each size through each interface, with flags on what is slower than it should be."""

import json
from dataclasses import dataclass
from pathlib import Path

from cases import GROWTH, Case, Size
from interfaces import Interfaces
from library.driver import JobError

SLACK = 1.5
START_UP = 0.02  # the seconds that any interface may add
MEMORY_GRAIN = 2  # megabytes; smaller differences are noise
WAYS = ("command line", "HTTP", "Python")


@dataclass
class Row:
    library: float
    ways: tuple[float, float, float]
    megabytes: float


def flags(size: Size, rows: dict[str, Row]) -> list[str]:
    row, found = rows[size.name], []
    if size.work > 1 and {"small", "usual"} <= rows.keys():
        usual, floor = rows["usual"], rows["small"].megabytes
        if row.library > SLACK * size.work * usual.library:
            found.append(f"time x{row.library / usual.library:.0f} for work x{size.work}")
        if row.megabytes - floor > SLACK * size.work * max(usual.megabytes - floor, MEMORY_GRAIN):
            found.append("memory grows faster than the work")
    slow = [(way, time) for way, time in zip(WAYS, row.ways, strict=True) if time > SLACK * row.library + START_UP]
    return found + [f"{way} adds {1e3 * (time - row.library):.0f} ms" for way, time in slow]


def print_table(interfaces: Interfaces, cases: list[Case], sizes: list[str], keep: Path | None) -> bool:
    """Whether every job ran."""
    print(f"| Job | Size | Library, ms | {' | '.join(f'{way}, ms' for way in WAYS)} | Peak MB | Flags |")
    print("| --- | --- |" + " ---: |" * 5 + " --- |")
    all_ran = True
    for case in cases:
        rows: dict[str, Row] = {}
        for size in (size for size in case.sizes() if not sizes or size.name in sizes):
            job = case.job(interfaces.program, size)
            if keep:
                (keep / f"{case.name.replace('/', '-')}-{size.name}.json").write_text(json.dumps(job))
            try:
                library, (seconds, megabytes) = interfaces.library(job), interfaces.command_line(job)
                row = Row(library, (seconds, interfaces.http(job), interfaces.python(job)), megabytes)
            except JobError as error:
                all_ran, cells = False, [""] * 5 + ["failed: " + " ".join(str(error).split())]
            else:
                rows[size.name] = row
                times = [f"{1e3 * time:.1f}" for time in (row.library, *row.ways)]
                cells = [*times, f"{row.megabytes:.0f}", "; ".join(flags(size, rows))]
            label = f"{size.name} x{GROWTH}" if size.work > 1 else size.name
            print(f"| {case.name} | {label} | {' | '.join(cells)} |", flush=True)
    return all_ran
