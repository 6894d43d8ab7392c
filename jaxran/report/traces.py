"""The manual's path to the readers of drive-test logs, which live in `jaxran.io.traces`."""

from jaxran.io.traces import load_trace, reports

__all__ = ["load_trace", "reports"]
