"""The one error that means "fix your input". Importing it does not load JAX."""

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """A value or file that jaxran refuses. The message names the field and the cause.

    A traced value cannot raise an error. If one is out of range, the results are NaN.
    """


def unknown(what: str, name: object, choices: Collection[str]) -> InputError:
    """The error for a name that is none of `choices`, with the likeliest one or all of them."""
    close = difflib.get_close_matches(str(name).lower(), list(choices), n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {what} {name!r}: {hint}")
