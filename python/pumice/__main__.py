"""Starts the `pumice` command, which lies beside the library."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from ._native import LIBRARY


def main() -> None:
    line = [str(Path(LIBRARY).with_name("pumice")), *sys.argv[1:]]
    if sys.platform == "win32":  # where exec would return to the shell before the command ends
        sys.exit(subprocess.call(line))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.execv(line[0], line)


if __name__ == "__main__":
    main()
