"""A peer's process: `worker.py PEER DEVICE` answers each line of JSON with another.

It first reports that it has started. Then a case makes it compile, and
`{"seconds": S}` makes it time what it compiled. Any error ends the process.
"""

import importlib
import json
import os
import sys
from typing import Any

from cases import Case
from timing import measure

_REHEARSAL = Case("rehearsal", "custom", (8, 8), 8)


def main() -> None:
    name, device = sys.argv[1:]
    # Whatever a framework prints goes to stderr, clear of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def reply(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=replies, flush=True)

    peer = importlib.import_module(f"peer_{name}").Peer(device)
    peer.prepare(_REHEARSAL)  # starts the compiler, so that no case is charged for that
    reply({})
    for line in sys.stdin:
        fields = json.loads(line)
        jobs = peer.prepare(Case(**fields | {"widths": tuple(fields["widths"])}))
        reply({})
        seconds = json.loads(sys.stdin.readline())["seconds"]
        results = [measure(job, seconds) for job in jobs]
        del jobs
        reply(min(results, key=lambda result: result["us_per_step"]) | {"version": peer.version})


if __name__ == "__main__":
    main()
