"""Time every task and method through the library, the command line, HTTP and Python, and then the single goals.

cargo build --release --bins --example time_job
python3 benches/table target/release/motes fit/ goal/mh
"""

import argparse
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[1:1] = [str(ROOT / folder) for folder in ("benches", "benches/peers", "clients/python/src")]

import goals  # noqa: E402
import growth  # noqa: E402
from cases import CASES  # noqa: E402
from interfaces import Interfaces  # noqa: E402

SIZES = ("small", "usual", "rows", "particles", "batch", "states")


def main() -> int:
    parser = argparse.ArgumentParser("table", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("motes", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part", help="only the rows whose name contains one of these")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=[], help="only these sizes")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the first table's jobs there, for `motes run`")
    args = parser.parse_args()

    def is_chosen(name: str) -> bool:
        return not args.parts or any(part in name for part in args.parts)

    cases, names = [case for case in CASES if is_chosen(case.name)], list(filter(is_chosen, goals.GOALS))
    if not cases and not names:
        parser.error(f"no row matches; the names are like {CASES[0].name} and {next(iter(goals.GOALS))}")
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    interfaces = Interfaces(str(args.motes.resolve()))
    all_ran = not cases or growth.print_table(interfaces, cases, args.sizes, args.keep)
    if names:
        print()
        goals.print_table(interfaces, names)
    return int(not all_ran)


if __name__ == "__main__":
    sys.exit(main())
