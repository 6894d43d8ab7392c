"""The report: one HTML page that needs no other file, and prints well."""

import base64
from collections.abc import Collection, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from jaxran import radio
from jaxran.cell.delivery import CAUSES
from jaxran.io import files
from jaxran.rare.results import Losses
from jaxran.report import console
from jaxran.report.console import Blocks, Grid
from jaxran.report.plan_user_tables import share_of
from jaxran.report.reliability_tables import extrapolated_share, percent, spanned
from jaxran.scenario import Scenario

_LONGEST_LIST = 8  # of a setting's values, which are shown one by one


class Page(NamedTuple):
    """What a command has to say."""

    title: str
    verdict: list[str]  # the first line is the answer
    is_met: bool | None
    flows: Blocks
    details: Blocks


def of_study(losses: Losses) -> Page:
    """The page of `reliability`, but for its details."""
    every = losses.flows.values()
    counts = [
        [int((x & each.sends).sum()) for x in (each.meets, each.misses, each.undecided)]
        for each in every
    ]
    rows = [
        (each.flow, f"{each.target:g}", *own, share_of(each.users_meeting_target()))
        for each, own in zip(every, counts, strict=True)
    ]
    meet, miss, undecided = map(sum, zip(*counts, strict=True))
    line = f"Users who meet their targets: {meet:,}. Who miss them: {miss:,}."
    line += f" Undecided: {undecided:,}."
    header = ("Flow", "Target", "Meet", "Miss", "Undecided", "Share that meets it")
    is_met = False if miss else None if undecided else True
    return Page("Reliability", [line], is_met, [Grid(header, rows)], [])


def write(
    path: Path,
    page: Page,
    losses: Losses | None,
    pictures: Mapping[str, bytes],
    scenario: Scenario,
    settings: Mapping[str, Any],
    command: str,
) -> None:
    """Write the page. `pictures` are PNGs by name, and `settings` those of summary.json."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = lambda x: x if isinstance(x, str) else console.digits(x)
    source = resources.files("jaxran.report").joinpath("templates/sign_off.html")
    every = [each for each in (losses.flows if losses else {}).values() if each.sends.any()]
    html = environment.from_string(source.read_text("utf-8")).render(
        page=page,
        losses=every and _losses(every),
        causes=every and _causes(every),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        assumptions=_assumptions(files.plain(dict(settings)), scenario.without_effect()),
        not_modelled=not_modelled(scenario),
        command=command,
        made_by=files.provenance("report", 1),
    )
    files.write_text(path, html)


def not_modelled(scenario: Scenario) -> list[str]:
    """What a real site has, and this scenario lacks."""
    is_nr, flows = isinstance(scenario.phy, radio.Nr), scenario.all_flows().values()
    lines = {
        "Users do not move, and are never handed over. Their speed only drives the fading.": True,
        "Nothing fails beyond the radio: no station, clock, cable or core network. Deadlines are "
        "the radio's alone.": True,
        "There are no other networks, no jamming, and no interference between directions.": True,
        "Walls and machines are not placed. Path loss and shadowing are statistical, and "
        "independent between users, wherever no gain was measured.": True,
        "Nothing blocks a link for a while.": scenario.blockage is None,
        "There are no other cells.": scenario.interferers is None,
        "Other cells send at random, whatever their own traffic.": isinstance(
            scenario.interferers, radio.Loaded
        ),
        "The link is the papers': Shannon's rates, with no MCS, late report or HARQ.": not is_nr,
        "The NR link is the ideal one, with free control and exact reports.": getattr(
            scenario.phy, "ideal", False
        ),
        "Headers above the physical layer take no bits. Retransmissions are chase combined, and "
        "receivers reject no interference. A PRB serves one user of a cell at a time.": is_nr,
        "Block errors below 1e-4 are extrapolated, and have no floor. Those of grants come from "
        "the curve of another code.": is_nr,
        "Requests for a grant never fail, and an ACK is never read as a NACK.": is_nr,
        "A configured grant reserves no PRBs, and adapts its MCS.": any(
            x.grant == "configured" for x in flows
        ),
    }
    return [line for line, holds in lines.items() if holds]


def _losses(every: list[Losses]) -> Grid:
    def extrapolated(each: Losses) -> str:
        return "" if (share := extrapolated_share(each)) is None else percent(share)

    rows = [
        (x.flow, spanned(x.mean), x.mean_method, extrapolated(x))
        + ((spanned(x.outages.mean), x.outages.mean_method) if x.outages else ("", ""))
        for x in every
    ]
    return Grid(("Flow", "Loss", "Method", "Extrapolated", "Unavailability", "Method"), rows)


def _causes(every: list[Losses]) -> Grid:
    def shares(each: Losses) -> list[str]:
        return [percent(x / each.mean.mean) if x else "" for x in each.by_cause]

    rows = [(x.flow + " (not settled)" * (not x.mean.settled), *shares(x)) for x in every]
    return Grid(("Flow", *CAUSES), rows)


def _assumptions(settings: dict[str, Any], idle: Collection[str]) -> dict[str, dict[str, str]]:
    """Every setting that has an effect, as text, by its table in a scenario file."""
    tables: dict[str, dict[str, str]] = {}

    def enter(name: str, table: dict[str, Any]) -> None:
        for key, value in table.items():
            if (key if name in ("run", "scenario", "slices") else f"{name}.{key}") in idle:
                continue
            if isinstance(value, dict):
                enter(key if name == "run" else f"{name}.{key}", value)
            elif isinstance(value, list) and len(value) > _LONGEST_LIST:
                tables.setdefault(name, {})[key] = f"{len(value):,} values, in scenario.toml"
            elif value is not None:
                tables.setdefault(name, {})[key] = (
                    files.to_json(value) if type(value) is bool else str(value)
                )

    enter("run", settings)
    return tables
