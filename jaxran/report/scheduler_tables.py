"""The tables of `jaxran evaluate schedulers`."""

from typing import Any

from jaxran.report import console

# The JSON name and the label of each slice's second aim.
SECOND_AIM = {"embb": ("rate_mbps", "Mbit/s"), "urllc": ("punctures", "Punctures")}
TITLES = {"embb": "eMBB: users satisfied", "urllc": "URLLC: users served"}


def show(results: dict[Any, dict[str, dict[str, Any]]], counts: dict[str, int]) -> None:
    """Print each slice's schedulers beside the bound."""
    for slice, table in results.items():
        header = ("Scheduler", "Users", "Of bound", SECOND_AIM[slice][1], "Of bound*", "Matched")
        rows = [[name, *figures.values()] for name, figures in table.items()]
        rows[-1][-2] = ""
        title = f"{TITLES[slice]}, mean over {counts[slice]} problems"
        console.show_table((*header, "Violations", "Decisions/s"), rows, title)
        if unproved := table["bound"]["unproved"]:
            console.say(f"The solver ran out of time on {unproved}; see --bound-s.\n")
    console.say("* Over the problems where the scheduler matched the bound's users.")
