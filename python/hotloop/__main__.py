"""The `hotloop` command, which hands over to the program in the package."""

import os
import signal
import sys
from pathlib import Path

from hotloop import _nvidia


def main() -> None:
    environment = dict(os.environ)
    if folders := _nvidia.folders():
        paths = [*map(str, folders), environment.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    program = Path(__file__).parent / "bin" / "hotloop"
    os.execve(program, ["hotloop", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
