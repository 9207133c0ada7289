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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
SOURCES = {".cpp", ".cu"}
HEADERS = {".hpp", ".cuh"}


def project_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def check(tool: str, options: list[str], files: list[Path]) -> bool:
    """Run a tool, and show its output in one piece if it fails."""
    if not files:
        return True
    command = [str(TOOLS / tool), *options, *map(str, files)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    subject = os.path.relpath(files[0], ROOT) if len(files) == 1 else f"{len(files)} files"
    verdict = "ok" if result.returncode == 0 else f"FAILED\n{result.stdout}{result.stderr}"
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


def split_unity(entry: dict[str, str]) -> list[dict[str, str]]:
    """Give each source of a group that CMake compiles as one file the group's command."""
    group = entry["file"]
    if Path(group).parent.name != "Unity":
        return [entry]
    sources = re.findall(r'#include "(.+)"', Path(group).read_text())
    return [entry | {"file": file, "command": entry["command"].replace(group, file)} for file in sources]


def write_clang_database(build: Path) -> Path:
    """Translate the build's compile commands for clang, and return the folder that holds them."""
    commands = json.loads((build / "compile_commands.json").read_text())
    commands = [part for entry in commands for part in split_unity(entry)]
    # A source that is compiled for several instruction sets is checked once.
    entries = list({entry["file"]: entry for entry in reversed(commands)}.values())
    for entry in entries:
        command = split_command(entry.pop("command"), Path(entry["directory"]))
        if Path(command[0]).name == "nvcc":
            command = clang_command_for_cuda(command, entry["file"])
        entry["arguments"] = [word for word in command if word != "-Werror"]
    database = build / "lint" / "compile_commands.json"
    database.parent.mkdir(exist_ok=True)
    database.write_text(json.dumps(entries))
    return database.parent


def tidy(files: list[Path], build: Path) -> bool:
    options = ["--quiet", f"-p={write_clang_database(build)}"]

    def check_one(file: Path) -> bool:
        own = file.parent / ".clang-tidy"
        return check(
            "clang-tidy", [*options, f"--config-file={own if own.exists() else ROOT / own.name}"], [file]
        )

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check_one, files))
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
