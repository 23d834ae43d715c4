"""Runs the command under test."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
FUSEE = Path(os.environ.get("FUSEE", ROOT / "build/fusee")).resolve()
IS_SANITIZED = b"libasan" in FUSEE.read_bytes()
CORPUS = Path(os.environ.get("FUSEE_CORPUS", ROOT.parent / "shared/corpus/corpus.tar.xz"))


def output_of(*arguments, **environment):
    command = [str(word) for word in (FUSEE, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(paths, *options, **environment):
    assert (
        output_of("check", *options, *paths, **environment).splitlines()[-1]
        == f"{len(paths)} passed, 0 failed"
    )
