"""Run the manual's examples as printed, and check the values that it states.

    .venv/bin/python scripts/check_manual.py [PAGE ...] [--resume] [--limit-s SECONDS]

Each page runs in a new process and a new folder, with the jaxran of this Python. The folder holds a
copy of examples/, except for a tutorial, which starts with nothing. A page's blocks mean this:

- A `sh` block runs a command at a time. Indented lines belong to the command above them.
- The `python` blocks run in turn, and share their names. `print(x)  # about 12` states a value.
- A `py` block is a fragment, or too slow for the tests. It runs only if a listing follows it.
- A block whose paragraph says "Save this as `NAME`" is written to that file.
- A `text` block lists some of the lines that the block before it prints. `...` stands for the rest.

Numbers must be within 5 % of what is stated. `SKIPPED` says which examples are not run.
"""

import argparse
import contextlib
import dataclasses
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TUTORIALS = ("first", "learn", "site")
PASSED = ROOT / "build/manual"  # a file for each page that passed, with a hash of its examples
SKIPPED = {
    "installs something": r"\bpip install\b",
    "needs a cluster or a GPU": r"\bdask\b|tcp://|XLA_PYTHON_CLIENT|CUDA",
    "needs an optional package": r"stable_baselines3",
    "repeats a benchmark or the tests": r"python (-m )?(eval|train)[./]|scripts/(test|check_)",
}
TOLERANCE = 0.05
NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"


@dataclasses.dataclass
class Block:
    """A block of a page. `kind` is "sh", "python", "py" or "file"."""

    kind: str
    code: str
    file: str = ""
    listing: str = ""

    def steps(self) -> list[str]:
        """The parts that run one by one. `scripts/run` is a clone's `jaxran`."""
        if self.kind != "sh":
            return [self.code]
        code = self.code.replace("scripts/run ", "jaxran ")
        return re.findall(r"^[^\s#].*(?:\n(?: +|done\b).*)*", code, re.MULTILINE)

    def why_skipped(self, step: str) -> str | None:
        """The reason not to run a step, if there is one."""
        if self.kind == "py" and not self.listing:
            return "is a fragment"
        return next((why for why, pattern in SKIPPED.items() if re.search(pattern, step)), None)


def blocks(page: Path) -> list[Block]:
    """A page's examples, in order."""
    found: list[Block] = []
    parts = re.split(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), flags=re.S | re.M)
    for prose, kind, code in zip(parts[:-1:3], parts[1::3], parts[2::3], strict=True):
        if saved := re.search(r"Save this as\s`(.+?)`", prose.strip().rpartition("\n\n")[2]):
            found.append(Block("file", code, file=saved[1]))
        if kind in ("sh", "python", "py"):
            found.append(Block(kind, code))
        elif kind == "text" and found and "\n#" not in prose:
            found[-1].listing += code
    return found


def agree(stated: str, printed: str) -> bool:
    """Whether two texts hold about the same numbers."""
    wanted, got = (
        [float(number.replace(",", "")) for number in re.findall(NUMBER, text)]
        for text in (stated, printed)
    )
    close = (abs(b - a) <= TOLERANCE * abs(a) for a, b in zip(wanted, got, strict=True))
    return len(wanted) == len(got) and all(close)


def unprinted(listing: str, printed: str) -> list[str]:
    """The lines of a listing for which no printed line has the same words and about its numbers."""

    def words(line: str) -> list[str]:
        return re.findall(r"[^\W\d]+", re.sub(NUMBER, " ", line))

    return [
        line
        for line in listing.splitlines()
        if re.search(r"\w", line)
        and not any(words(line) == words(x) and agree(line, x) for x in printed.splitlines())
    ]


def run_python(code: str, names: dict[str, Any]) -> str:
    """Run a block among a page's names, check its `# about` comments, and return its output."""

    def show(stated: str, *values: Any) -> None:
        print(*values)
        printed = " ".join(map(str, values))
        assert agree(stated, printed), f"printed {printed}, not about {stated}"

    names.update(__name__="__main__", _show=show)
    code = re.sub(
        r"^( *)print\((.*)\)  # about (.*)",
        lambda line: f"{line[1]}_show({line[3]!r}, {line[2]})",
        code,
        flags=re.MULTILINE,
    )
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(code, "<manual>", "exec"), names)
    assert not re.search(r"\bnan\b", output.getvalue()), output.getvalue()
    return output.getvalue()


def run_command(command: str, limit_s: float | None) -> str:
    """Run a command in the shell, with this Python's programs first, and return its output."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", command],
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=limit_s,
    )
    assert done.returncode == 0, f"exit code {done.returncode}\n{done.stdout}"
    return done.stdout


def furnish(folder: Path, name: str) -> None:
    """Put in an empty folder what the reader of a page has."""
    if name not in TUTORIALS:
        shutil.copytree(ROOT / "examples", folder / "examples")


def check_block(block: Block, names: dict[str, Any], limit_s: float | None) -> bool:
    """Run one block, print each step's verdict and time, and return whether all passed."""
    if block.kind == "file":
        Path(block.file).write_text(block.code, "utf-8")
        return True
    passed, printed = True, ""
    for step in block.steps():
        label = " ".join(step.replace("\\\n", "").split())
        label = label if block.kind == "sh" else f"{block.kind}: {label[:60]} ..."
        if why := block.why_skipped(step):
            print(f"  skipped, as it {why}: {label}", flush=True)
            continue
        started_s, cpu_s, error = time.monotonic(), sum(os.times()[:4]), ""
        try:
            printed += run_command(step, limit_s) if block.kind == "sh" else run_python(step, names)
        except Exception:
            passed, error = False, "\n" + traceback.format_exc(limit=-2)
        times = (
            f"{time.monotonic() - started_s:6.1f} s, {sum(os.times()[:4]) - cpu_s:6.1f} s of CPU"
        )
        print(f"  {'FAILED' if error else 'ran   '} {times}: {label}{error}", flush=True)
    if missing := unprinted(block.listing, printed):
        print("  FAILED, as the page lists:", *missing, "  but it printed:", printed, sep="\n")
    elif block.listing:
        print("  its listing holds", flush=True)
    return passed and not missing


def check_page(name: str, limit_s: float | None) -> bool:
    """Run all of a page's examples in a new folder, and return whether they passed."""
    names: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        furnish(Path(folder), name)
        verdicts = [check_block(block, names, limit_s) for block in blocks(PAGES[name])]
    return all(verdicts)


def main() -> int:
    """Check the pages that are named, or all. The exit code is 1 if any failed."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", help="such as README or first; by default, all")
    parser.add_argument(
        "--resume", action="store_true", help="skip the pages that passed with the same examples"
    )
    parser.add_argument("--limit-s", type=float, help="fail a command that takes longer")
    args = parser.parse_args()
    chosen = [Path(page).stem for page in args.pages] or [*PAGES]
    if unknown := [name for name in chosen if name not in PAGES]:
        parser.error(f"no page {unknown[0]!r}: choose from {', '.join(PAGES)}")
    PASSED.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in chosen:
        examples, mark = blocks(PAGES[name]), PASSED / name
        digest = hashlib.sha256(repr(examples).encode()).hexdigest()
        if not examples:
            print(f"{name}: has no examples")
        elif args.resume and mark.exists() and mark.read_text() == digest:
            print(f"{name}: passed before")
        else:
            print(f"{name}:", flush=True)
            mark.unlink(missing_ok=True)
            with ProcessPoolExecutor(1) as process:
                if process.submit(check_page, name, args.limit_s).result():
                    mark.write_text(digest)
                else:
                    failed.append(name)
    print(f"Failed: {', '.join(failed)}" if failed else "Every page passed.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
