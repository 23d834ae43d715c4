#!/usr/bin/env python3
"""Writes seeded random HLO programs, and shrinks one on which `fusee check` fails.

random_programs.py --seed 7
random_programs.py --count 500 --output /tmp/programs && build/fusee check /tmp/programs/*.hlo
random_programs.py --shrink /tmp/programs/7.hlo
"""

import argparse
import os
import shlex
import sys
from pathlib import Path

from generator import generate
from generator.shrink import shrink


def write_programs(seeds, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{seed}.hlo" for seed in seeds]
    for path in paths:
        path.write_text(generate(int(path.stem)))
    return paths


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--count", type=int, default=1, help="how many programs (default: 1)")
    parser.add_argument("--output", type=Path, metavar="DIR", help="write DIR/SEED.hlo instead of printing")
    parser.add_argument(
        "--shrink", type=Path, metavar="FILE", help="print a smaller program that still fails"
    )
    parser.add_argument(
        "--command",
        default=f"{shlex.quote(os.environ.get('FUSEE', 'build/fusee'))} check",
        help="what must fail while shrinking, given a file (default: %(default)s)",
    )
    options = parser.parse_args()
    if options.shrink:
        smaller = shrink(options.shrink.read_text(), shlex.split(options.command))
        if smaller is None:
            sys.exit(f"{options.shrink}: '{options.command}' does not fail on it")
        print(smaller, end="")
    elif options.output:
        write_programs(range(options.seed, options.seed + options.count), options.output)
    elif options.count == 1:
        print(generate(options.seed), end="")
    else:
        parser.error("--count needs --output")


if __name__ == "__main__":
    main()
