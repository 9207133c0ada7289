"""Check C++ and CUDA with clang-format and clang-tidy, and Python with ruff and mypy.

`./run lint` starts this in an environment that holds the pinned tools.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
SOURCES = {".cpp", ".cu"}
HEADERS = {".hpp", ".cuh"}


def project_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def check(tool: str, options: list[str], files: list[Path], edit: Callable[[str], str] = str) -> bool:
    """Run a tool, and show its output in one piece if it fails."""
    if not files:
        return True
    command = [str(TOOLS / tool), *options, *map(str, files)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    subject = os.path.relpath(files[0], ROOT) if len(files) == 1 else f"{len(files)} files"
    verdict = "ok" if result.returncode == 0 else f"FAILED\n{edit(result.stdout + result.stderr)}"
    print(f"{tool} {subject}: {verdict}\n", end="", flush=True)
    return result.returncode == 0


def split_command(command: str, folder: Path) -> list[str]:
    """Split into words, inlining the files in which CMake's Makefiles keep nvcc's include paths."""
    words = shlex.split(command)
    while "--options-file" in words:
        at = words.index("--options-file")
        words[at : at + 2] = shlex.split((folder / words[at + 1]).read_text())
    return words


def clang_command_for_cuda(nvcc_command: list[str], source: str) -> list[str]:
    """Keep nvcc's macros and include paths, and have clang parse the file as CUDA."""
    toolkit = Path(nvcc_command[0]).resolve().parent.parent
    command = ["clang++", "-std=c++20", "-x", "cuda", "--cuda-host-only", "--cuda-gpu-arch=sm_90"]
    command += [f"--cuda-path={toolkit}", "-Wno-unknown-cuda-version", f"-isystem{toolkit}/include/cccl"]
    words = iter(nvcc_command)
    for word in words:
        if word == "-isystem":
            command += [word, next(words)]
        elif word.startswith(("-D", "-I", "-isystem=")):
            command.append(word.replace("-isystem=", "-isystem"))
    return [*command, source]


@dataclass
class Unit:
    """What clang-tidy parses at once. Headers take most of its time, so it joins what the build joins."""

    sources: list[Path]
    entry: dict[str, str]
    """The build's command for them."""
    path: Path

    def join(self) -> None:
        """Writes the sources end to end. Some checks see only the main file, and not its includes."""
        # After a macro, the check for repeated includes starts afresh.
        self.path.write_text(
            "".join(f"{file.read_text()}#undef HOTLOOP_NEXT_SOURCE\n" for file in self.sources)
        )

    def locate(self, output: str) -> str:
        """Turns places in the joined file into places in the sources."""

        def place(match: re.Match[str]) -> str:
            line = int(match[1])
            for file in self.sources:
                if line <= (length := file.read_text().count("\n") + 1):
                    return f"{file}:{line}"
                line -= length
            return match[0]

        return re.sub(rf"{re.escape(str(self.path))}:(\d+)", place, output)

    def clang_command(self) -> dict[str, object]:
        command = split_command(self.entry["command"], Path(self.entry["directory"]))
        if Path(command[0]).name == "nvcc":
            command = clang_command_for_cuda(command, self.entry["file"])
        words = [
            str(self.path) if word == self.entry["file"] else word for word in command if word != "-Werror"
        ]
        words += [f"-iquote{folder}" for folder in sorted({file.parent for file in self.sources})]
        return {"directory": self.entry["directory"], "file": str(self.path), "arguments": words}


def units_for(files: list[Path], build: Path) -> list[Unit]:
    """Each file is in one unit, however often the build compiles it."""
    left = set(files)
    units: list[Unit] = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        group = Path(entry["file"])
        names = re.findall(r'#include "(.+)"', group.read_text()) if group.parent.name == "Unity" else [group]
        if not (sources := [Path(name) for name in names if Path(name) in left]):
            continue
        left -= set(sources)
        joined = build / "lint" / f"{len(units)}-{sources[0].parent.name}{sources[0].suffix}"
        units.append(Unit(sources, entry, joined if len(sources) > 1 else sources[0]))
    # For these, clang-tidy takes the command of a neighbour.
    return units + [Unit([file], {}, file) for file in sorted(left)]


def tidy(files: list[Path], build: Path) -> bool:
    database = build / "lint" / "compile_commands.json"
    database.parent.mkdir(exist_ok=True)
    units = units_for(files, build)
    neighbours = [
        Unit([file], unit.entry, file) for unit in units_for(project_files(), build) for file in unit.sources
    ]
    commands = {unit.path: unit.clang_command() for unit in [*neighbours, *units] if unit.entry}
    database.write_text(json.dumps(list(commands.values())))

    def check_one(unit: Unit) -> bool:
        own = unit.sources[0].parent / ".clang-tidy"
        options = [
            "--quiet",
            f"-p={database.parent}",
            f"--config-file={own if own.exists() else ROOT / own.name}",
        ]
        if len(unit.sources) == 1:
            return check("clang-tidy", options, [unit.path])
        unit.join()
        return check("clang-tidy", options, [unit.path], unit.locate)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check_one, sorted(units, key=lambda unit: -len(unit.sources))))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run lint", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: every file that git does not ignore")
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--fix", action="store_true", help="reformat files in place")
    arguments = parser.parse_args()
    for file in arguments.files:
        if not file.is_file():
            parser.error(f"{file} is not a file")

    files: list[Path] = [file.resolve() for file in arguments.files] or project_files()
    native = [file for file in files if file.suffix in SOURCES | HEADERS]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    # A full run reaches each header through the sources that include it.
    units = native if arguments.files else [file for file in native if file.suffix in SOURCES]
    results = [
        check("clang-format", ["-i"] if arguments.fix else ["--dry-run", "--Werror"], native),
        check("ruff", ["format"] if arguments.fix else ["format", "--diff"], python),
        check("ruff", ["check"], python),
        check("mypy", [], [file for file in python if not file.is_relative_to(ROOT / "tests")]),
        tidy(units, arguments.build.resolve()),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
