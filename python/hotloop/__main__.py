"""The `hotloop` command, which hands over to the program in the package."""

import os
import signal
import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from hotloop import _formats, _nvidia
from hotloop._errors import DataError

READERS = ("inspect", "train", "sweep", "auto", "eval", "predict")
BAD_FILE = 3  # The program's exit code.


def inputs_among(arguments: list[str]) -> list[str]:
    """The words that may name a table."""
    if not arguments or arguments[0] not in READERS:
        return []
    words = [part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    return list(
        dict.fromkeys(word for before, word in pairwise(words) if before not in ("--out", "--report"))
    )


def say(message: str) -> None:
    print("".join(own if own.isprintable() else " " for own in message), file=sys.stderr, flush=True)


def main() -> None:
    arguments = sys.argv[1:]
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a conversion without a traceback.
    note = say if "--quiet" not in arguments else lambda _: None
    with ExitStack() as copies:
        try:
            for name in inputs_among(arguments):
                if copy := copies.enter_context(_formats.converted(name, note)):
                    arguments.insert(1, f"--converted={name}={copy}")
        except (DataError, ImportError, OSError) as error:
            say(f"hotloop: {error}")
            sys.exit(BAD_FILE)
        hand_over(arguments)


def hand_over(arguments: list[str]) -> None:
    environment = dict(os.environ)
    if folders := _nvidia.folders():
        paths = [*map(str, folders), environment.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    program = Path(__file__).parent / "bin" / "hotloop"
    os.execve(program, ["hotloop", *arguments], environment)


if __name__ == "__main__":
    main()
