"""The mean loss under the tilts: a pilot, then rounds of fresh episodes, each tuned on the last."""

import jax
import numpy as np

from jaxran.rare.episode import LONGEST
from jaxran.rare.evidence import TAILS, Estimates, Evidence, by_part
from jaxran.rare.flows import Question
from jaxran.rare.results import PRECISION
from jaxran.rare.runner import Runner
from jaxran.rare.sums import added, repeated
from jaxran.rare.tilts import catalog, mixture
from jaxran.rare.tilts.sampling import Tilted

_SMALLEST_LOSS = 1e-13  # that is estimated, since the ladders of tilts end about here
_EPISODES_PER_USER, _ENOUGH = 50, 500  # after which the tilts have been aimed at each user
_MOST_FOR_LIGHT_LOADS = 25  # times as many
_THOROUGH = 4  # times as many before the mean is known, so that a second cause can show
_PILOT, _FEWEST = 4096, 8  # episodes: of all drops in the pilot, and of each in any round
_TOO_MANY_SLOW, _TOO_MANY_FILLING = 0.1, 0.02  # shares of the overflows, and of the episodes


def estimate(runner: Runner, slots: int, budget: float) -> tuple[Estimates, np.ndarray] | None:
    """The [deadlines] losses of the flow named urllc, and the parts of the last, if any are found.

    Episodes double from so many slots, where a queue takes most of one to overflow.
    """
    end, longest, enough = runner.slots_run + budget, LONGEST * slots, _enough(runner)
    start, undrawn = mixture.untuned(runner.scenario), runner.undrawn(Question("urllc")).mean()
    law = repeated(start, runner.drops)
    credit, total, found, drawn, episodes = jax.tree.map(np.zeros_like, law), None, None, 0, 0
    while True:
        left = (end - runner.slots_run) / runner.drops / slots
        wanted = max(episodes, enough) / 2 if drawn else max(enough / 8, _PILOT / runner.drops)
        if (more := int(min(wanted, left if drawn else left / 8))) < _FEWEST:
            return found
        new = runner.tilted(law, drawn, more, slots)
        credit = _credited(credit, new.credit)
        is_pilot, law, drawn = not drawn, mixture.tuned(start, credit), drawn + more
        total, episodes = new if total is None else added(total, new), episodes + more
        if is_short := _is_too_short(total, episodes * runner.drops):
            slots *= 2
        if slots > longest:
            return None
        if is_pilot or is_short:
            total, found, episodes = None, None, 0
            continue
        evidence = Evidence.of(total.late, episodes).pooled()
        late, packets = evidence.estimates(undrawn, TAILS), evidence.packets[-1]
        is_found = evidence.lost[-1] > _SMALLEST_LOSS * packets
        found = (
            (late, by_part(total.parts.sum(axis=(0, 2)), packets, late.mean[-1]))
            if is_found
            else None
        )
        is_known = episodes >= _THOROUGH * enough and late.at(-1).within(PRECISION)
        if is_known if is_found else episodes >= enough:
            return found


def _enough(runner: Runner) -> float:
    loads = runner.senders["urllc"].loads
    enough = max(_EPISODES_PER_USER * np.count_nonzero(loads, axis=(1, 2)).max(), _ENOUGH)
    if {"packets", "fades"} <= catalog.families(runner.scenario).keys():
        # A fade harms only a user with a packet, and under a light load few episodes have both.
        return enough * min(1 / loads.min(where=loads > 0, initial=1), _MOST_FOR_LIGHT_LOADS)
    return enough


def _credited(old: mixture.Mixture, new: mixture.Mixture) -> mixture.Mixture:
    """A round's credit, which counts for 1 in all, with half the old."""
    scale = 1 / max(float(new.aims.sum()), 1e-300)
    return jax.tree.map(lambda old, new: (old / 2 + new * scale).astype(old.dtype), old, new)


def _is_too_short(total: Tilted, episodes: int) -> bool:
    """Whether queues need most of an episode to fill."""
    slow, overflow, squares = (
        np.sum(getattr(total.slow_overflows, x)) for x in ("lost", "packets", "packets_squared")
    )
    is_slow = overflow**2 >= 5 * squares > 0 and slow > _TOO_MANY_SLOW * overflow
    return is_slow or np.sum(total.still_filling) > _TOO_MANY_FILLING * episodes + 3
