"""The entry point: find the command, choose the devices, and turn bad input into one line."""

import atexit
import difflib
import gc
import importlib
import os
import shlex
import sys
from collections.abc import Sequence

import jaxran
from jaxran.errors import InputError
from jaxran.run.devices import use_every_core

# The module of "queue analyze" is jaxran.cli.queue_analyze.
COMMANDS = {
    "simulate": "Run many cells under one slice config",
    "preset": "Print a built-in scenario file, to edit",
    "reliability": "Count each user's loss against a target, and estimate rarer ones",
    "plan": "Find the stations and settings that meet an SLA, and up to what demand",
    "sweep": "Run a grid, a random search or a tuning, here or on a cluster",
    "train scheduler": "Train a scheduler that satisfies the most users of any flows",
    "train urllc": "Train the URLLC attention scheduler",
    "train embb": "Train the eMBB attention scheduler",
    "train ric": "Train the slice controller",
    "evaluate policies": "Compare the controller with baselines and an oracle",
    "evaluate schedulers": "Score schedulers against the optimum",
    "queue analyze": "Exact URLLC queue loss for given puncturing weights",
    "queue optimize": "Bayesian optimisation of the puncturing weights",
    "queue design": "The least eMBB cost that meets a loss target",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 2 for bad input."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(words)
    except InputError as error:
        return _fail(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        print("jaxran: interrupted", file=sys.stderr)
        return 130


def _dispatch(words: list[str]) -> int:
    if words == ["--version"]:
        print(f"jaxran {jaxran.__version__}")
        return 0
    for name in COMMANDS:
        if words[: len(name.split())] == name.split():
            return _run(name, words[len(name.split()) :])
    asked = [word for word in words if word not in ("-h", "--help")]
    names = [name for name in COMMANDS if name.split()[: len(asked)] == asked]
    if not names:
        typed = " ".join(word for word in asked[:2] if not word.startswith("-")) or asked[0]
        close = difflib.get_close_matches(typed, COMMANDS, n=1, cutoff=0.5)
        hint = f"did you mean {close[0]!r}?" if close else "see 'jaxran --help'"
        raise InputError(f"no command {typed!r}: {hint}")
    print("usage: jaxran COMMAND [options]\n\nA 5G RAN-slicing lab in JAX.\n\ncommands:")
    for name in names:
        print(f"  {name:21}{COMMANDS[name]}")
    print("\nSee 'jaxran COMMAND --help' for a command's options.")
    return 0


def _run(name: str, words: list[str]) -> int:
    # Source lines in compiled programs serve profilers, and cost about a sixth of a warm start.
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
    use_every_core()
    atexit.register(gc.freeze)  # spares Python a last search through all of JAX's objects
    import tyro

    command = importlib.import_module(f"jaxran.cli.{name.replace(' ', '_')}")
    markers = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    args = tyro.cli(command.Args, args=words, prog=f"jaxran {name}", config=markers)
    args.command = shlex.join(["jaxran", *name.split(), *words])
    with args.held:
        return command.run(args) or 0


def _fail(message: str) -> int:
    print(f"jaxran: error: {' '.join(message.split())}", file=sys.stderr)
    return 2
