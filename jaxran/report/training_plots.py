"""The picture of a learning curve."""

from pathlib import Path

import numpy as np

from jaxran.report.figures import figure, in_words
from jaxran.run.training import Curve


def plot_curve(path: Path, curve: Curve) -> None:
    """Each entry of a learning curve by step, with its moving average."""
    with figure(path, 1, len(curve), panel_inches=(3.6, 2.8)) as panels:
        for axes, (name, values) in zip(panels, curve.items(), strict=True):
            steps, window = np.arange(1, len(values) + 1), max(len(values) // 25, 1)
            axes.plot(steps, values, alpha=0.25, lw=0.6)
            smooth = np.convolve(values, np.ones(window) / window, "valid")
            axes.plot(steps[window - 1 :], smooth, color="C0")
            axes.set(xlabel="Update", ylabel=in_words(name))
            if name == "urllc_loss" and np.any(values > 0):
                axes.set_yscale("log")
