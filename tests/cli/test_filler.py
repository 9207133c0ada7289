"""A file of filler is refused in a sentence, within little more memory than its own size."""

import json
import resource
import struct
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path

import pytest
from program import PROGRAM

SIZE = 10_000_000


def many(unit: bytes) -> bytes:
    return unit * (SIZE // len(unit))


def numbered(pattern: bytes) -> bytes:
    return b"".join(pattern % number for number in range(SIZE // (len(pattern) + 5)))


def section(members: bytes) -> bytes:
    """With a good checksum."""
    fields = [b"hotloop.format_version", b"1", b"hotloop.members", members]
    checksum = zlib.crc32(b"".join(struct.pack("<Q", len(field)) + field for field in fields))
    metadata = {"hotloop.format_version": "1", "hotloop.checksum": f"crc32:{checksum:08x}"}
    return json.dumps({"__metadata__": metadata | {"hotloop.members": members.decode()}}).encode()


HEADERS: dict[str, Callable[[], bytes]] = {
    "lists": lambda: b'{"a":[' + many(b"[],") + b"0]}",
    "keys": lambda: b"{" + numbered(b'"%d":0,') + b'"a":0}',
    "blanks": lambda: b"{" + many(b" ") + b"x",
    "name": lambda: b'{"' + many(b"a") + b'":0}',
    "shape": lambda: b'{"a":{"dtype":"U8","data_offsets":[0,0],"shape":[' + many(b"0,") + b"0]}}",
    "tensors": lambda: b"{" + numbered(b'"%d.a":{"dtype":"F32","shape":[0],"data_offsets":[0,0]},') + b"}",
    "metadata": lambda: b'{"__metadata__":{' + numbered(b'"%d":"",') + b'"a":""}}',
    "sections": lambda: b'{"__metadata__":{' + numbered(b'"hotloop.%d":"",') + b'"a":""}}',
    "unclosed": lambda: b'{"__metadata__":{"hotloop.members":"' + many(b"\\u0041"),
    "members": lambda: section(b"[" + many(b"{},") + b"{}]"),
    "layers": lambda: section(b'[{"layers":[' + many(b'{"kind":"ReLU"},') + b"{}]}]"),
    "arguments": lambda: section(b'[{"layers":[{"kind":"ELU","arguments":[' + many(b"0,") + b"0]}]}]"),
    "kind": lambda: section(b'[{"layers":[{"kind":"' + many(b"a") + b'"}]}]'),
    "features": lambda: section(b'[{"encoder":{"columns":[{"features":[' + many(b"{},") + b"{}]}]}}]"),
    "unknown": lambda: section(b"[{" + numbered(b'"%d":[],') + b'"a":0}]'),
    "number": lambda: section(b"[" + many(b"1") + b"]"),
    "trailing": lambda: section(b"[{}]" + many(b" ")),
}


@pytest.mark.parametrize("kind", HEADERS)
def test_filler_is_refused(tmp_path: Path, kind: str) -> None:
    header, path = HEADERS[kind](), tmp_path / "junk"
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    limit = len(header) + 40_000_000
    result = subprocess.run(
        [PROGRAM, "export", path, "--onnx", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )
    path.unlink()
    assert result.returncode == 3, result.stderr
    reason = result.stderr.removeprefix(f"hotloop: {path}: ")
    assert reason.startswith(("is damaged: ", "was not written by hotloop"))
    assert len(reason) < 150
