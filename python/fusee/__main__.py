"""The `fusee` command of a Python environment, which hands over to the executable in this package."""

import os
import signal
import sys

from fusee import COMMAND


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["fusee", *sys.argv[1:]])


if __name__ == "__main__":
    main()
