"""Compiles or runs every snippet of README.md and docs/, and fails on one that it cannot check.

cpp     is part of an example, or compiles after tests/docs/context.hpp
cmake   is part of a project in tests/install, which CI builds
python  runs, after the page's earlier ones and tests/docs/PAGE.py, in a folder with the pages' files
c       runs there
sh      has only commands that tests/docs/commands.txt says what to do with
output  is printed, numbers aside, by the example of the page's name, on the CPU and the sample digits
text    is a picture or a quotation, and is not checked

`./run test-docs` starts this with the package and the program built.
"""

import fnmatch
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SUPPORT = ROOT / "tests" / "docs"
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"\d+(\.\d+)?")


@dataclass(frozen=True)
class Snippet:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"


class SnippetError(Exception):
    pass


def snippets_of(page: Path) -> list[Snippet]:
    text = page.read_text()
    found = [
        Snippet(
            page, text.count("\n", 0, match.start()) + 2, match[2], re.sub(f"(?m)^{match[1]}", "", match[3])
        )
        for match in FENCE.finditer(text)
    ]
    if text.count("```") != 2 * len(found):
        raise SnippetError(f"{page} has a fence that is not understood")
    return found


def run(subject: object, command: list[str], source: str = "") -> str:
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SnippetError(f"{subject} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def is_part_of(snippet: Snippet, pattern: str) -> bool:
    wanted = "".join(snippet.text.split())
    return any(wanted in "".join(file.read_text().split()) for file in ROOT.glob(pattern))


def as_function(snippet: Snippet, signature: str) -> str:
    """The snippet's includes, and then the rest as a body. Errors point into the page."""
    includes = "".join(re.findall(r"(?m)^#include.*\n", snippet.text))
    body = re.sub(r"(?m)^#include.*", "", snippet.text)
    return f'{includes}{signature} {{\n#line {snippet.line} "{snippet.page}"\n{body}}}\n'


def check_cpp(snippets: list[Snippet]) -> None:
    own = [snippet for snippet in snippets if not is_part_of(snippet, "examples/*.c*")]
    source = (SUPPORT / "context.hpp").read_text().replace("#pragma once", "")
    source += "".join(as_function(snippet, f"void snippet_{i}()") for i, snippet in enumerate(own))
    flags = ["-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-Wno-unused", f"-I{ROOT}/include"]
    run("C++", ["c++", *flags, "-x", "c++", "-"], source)


def check_c(snippet: Snippet) -> None:
    flags = ["-std=c99", "-Wall", "-Werror", "-Wno-unused", "-I."]
    run(
        snippet,
        ["cc", *flags, "-x", "c", "-", "-o", "snippet", "-lm"],
        as_function(snippet, "int main(void)"),
    )
    run(snippet, ["./snippet"])


def check_python(page: Path, snippets: list[Snippet]) -> None:
    prelude = SUPPORT / f"{page.stem}.py"
    source = prelude.read_text() if prelude.exists() else ""
    for snippet in snippets:
        step = f"compile({chr(10) * (snippet.line - 1) + snippet.text!r}, {str(page)!r}, 'exec')"
        # PyTorch takes gigabytes, so CI goes without it.
        if "torch" in snippet.text and importlib.util.find_spec("torch") is None:
            print(f"{snippet}: compiled but not run, since PyTorch is not installed")
            source += f"{step}\n"
        else:
            source += f"exec({step})\n"
    run(page.name, [sys.executable, "-"], source)


def check_output(page: Path, snippets: list[Snippet], build: Path) -> None:
    if not snippets:
        return
    run(page.name, ["cmake", "--build", str(build), "--target", page.stem])
    settings = ["CUDA_VISIBLE_DEVICES=", f"MNIST_DIR={ROOT / 'data' / 'mnist-sample'}"]
    printed = run(page.name, ["env", *settings, str(build / "bin" / page.stem)])
    for snippet in snippets:
        # Rounding differs between processors, and training magnifies that.
        if NUMBER.sub("0", snippet.text) not in NUMBER.sub("0", printed):
            raise SnippetError(f"{snippet} is not in the output of {page.stem}:\n{printed}")


def check_sh(snippet: Snippet) -> None:
    table = [
        line for line in (SUPPORT / "commands.txt").read_text().splitlines() if line[:1] not in ("", "#")
    ]
    rules = [line.split(maxsplit=1) for line in table]
    for line in filter(None, snippet.text.replace("\\\n", " ").splitlines()):
        command = re.sub(r"(^|\s+)#.*", "", line)
        action = next((action for action, pattern in rules if fnmatch.fnmatchcase(command, pattern)), None)
        if command and action is None:
            raise SnippetError(f"{snippet}: tests/docs/commands.txt does not know `{command}`")
        run(f"{snippet}: `{command}`", ["bash", "-ec" if action == "run" else "-nc", command])


def check(snippet: Snippet) -> None:
    if snippet.language == "sh":
        check_sh(snippet)
    elif snippet.language == "c":
        check_c(snippet)
    elif snippet.language == "cmake":
        if not is_part_of(snippet, "tests/install/*/CMakeLists.txt"):
            raise SnippetError(f"{snippet} is not part of a project in tests/install")
    elif snippet.language not in ("cpp", "python", "output", "text"):
        raise SnippetError(f"{snippet}: there is no check for the language {snippet.language!r}")


def check_page(page: Path, snippets: list[Snippet], build: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("build").symlink_to(build)
        Path("bench").symlink_to(ROOT / "bench")
        if any(snippet.language in ("sh", "c", "python") for snippet in snippets):
            run("making the files", [sys.executable, str(SUPPORT / "make_files.py")])
        for snippet in snippets:
            check(snippet)
        check_python(page, [snippet for snippet in snippets if snippet.language == "python"])
        check_output(page, [snippet for snippet in snippets if snippet.language == "output"], build)
        os.chdir(ROOT)


def check_all(build: Path) -> int:
    pages = {page: snippets_of(page) for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        cpp = [snippet for own in pages.values() for snippet in own if snippet.language == "cpp"]
        jobs = [
            pool.submit(check_cpp, cpp),
            *(pool.submit(check_page, *item, build) for item in pages.items()),
        ]
        for job in jobs:
            job.result()
    return sum(map(len, pages.values()))


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    os.environ["PYTHONPATH"] = str(build / "python")
    os.environ["PATH"] = os.pathsep.join(
        [str(build / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    os.environ["HOTLOOP_OFFLINE"] = "1"
    os.environ.pop("MNIST_DIR", None)  # The sample is quicker.
    try:
        print(f"{check_all(build)} snippets are in order")
    except SnippetError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
