"""Shrinks a generated program while a command still fails on it.

It works on the entry's lines: it makes an earlier value the result, or replaces a value by an operand or a
parameter, and drops what is then dead. Replacing a value can break a promise, such as that indices are
unique, so read the outcome before trusting it.
"""

import re
import subprocess
import tempfile
from pathlib import Path

NAME = re.compile(r"[a-z][a-z-]*\.\d+")
ARRAY_SHAPE = re.compile(r"\w+\[[\d,]*\](?= )")
TIMEOUT_SECONDS = 60


def parse(text):
    """The other computations by name, the entry's definitions by name, and the name of its root."""
    *blocks, entry = text.strip().split("\n\n")[1:]
    definitions = dict(
        line.strip().removeprefix("ROOT ").split(" = ", 1) for line in entry.splitlines()[1:-1]
    )
    return {block.split()[0]: block for block in blocks}, definitions, entry.split("ROOT ")[1].split()[0]


def render(computations, definitions, root):
    live = {root}
    for name, text in reversed((computations | definitions).items()):
        if name in live:
            live.update(NAME.findall(text))
    lines, count = [], 0
    for name in filter(live.__contains__, definitions):
        text, found = re.subn(r" parameter\(\d+\)", f" parameter({count})", definitions[name])
        lines.append(f"  {'ROOT ' * (name == root)}{name} = {text}\n")
        count += found
    blocks = [text for name, text in computations.items() if name in live]
    return "\n\n".join(["HloModule shrunk", *blocks, f"ENTRY main {{\n{''.join(lines)}}}\n"])


def candidates(text):
    computations, definitions, root = parse(text)
    shapes = {name: found[0] for name, line in definitions.items() if (found := ARRAY_SHAPE.match(line))}
    for name in shapes:
        yield render(computations, definitions, name)
    if " tuple(" in definitions[root]:
        results = NAME.findall(definitions[root])
        for at in range(len(results)):
            kept = results[:at] + results[at + 1 :]
            line = f"({', '.join(shapes[name] for name in kept)}) tuple({', '.join(kept)})"
            yield render(computations, definitions | {root: line}, root)
    for name, shape in reversed(shapes.items()):
        if " constant(" not in definitions[name]:
            yield render(computations, definitions | {name: f"{shape} parameter(0)"}, root)
        for operand in NAME.findall(definitions[name]):
            if shapes.get(operand) == shape:
                bypassed = {
                    key: re.sub(rf"(?<![\w-]){re.escape(name)}\b", operand, line)
                    for key, line in definitions.items()
                }
                yield render(computations, bypassed, operand if name == root else root)


def shrink(text, command):
    """Returns None if the command does not fail to begin with."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "candidate.hlo")

        def status(candidate):
            path.write_text(candidate)
            try:
                return subprocess.run(
                    [*command, path], capture_output=True, timeout=TIMEOUT_SECONDS, check=False
                ).returncode
            except subprocess.TimeoutExpired:
                return "timeout"

        failure = status(text)
        if not failure:
            return None
        while smaller := next(
            (c for c in candidates(text) if len(c) < len(text) and status(c) == failure), None
        ):
            text = smaller
        return text
