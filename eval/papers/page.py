"""The page of claims and figures. Every number in its tables comes from a study's samples."""

from collections import Counter
from pathlib import Path

from PIL import Image

from eval.papers import (
    setayesh_claims,
    setayesh_figures,
    zhang_claims,
    zhang_figures,
    zhang_scheme_claims,
)
from eval.papers.claims import Claim, Verdict, Whose
from eval.papers.study import Study
from jaxran.io import files

PAPERS = {"setayesh": setayesh_figures.FIGURES, "zhang": zhang_figures.FIGURES}
TABLES = {
    "setayesh": {"setayesh": setayesh_claims.claims},
    "zhang": {
        "queue": zhang_claims.queue_claims,
        "search": zhang_claims.search_claims,
        "scheme": zhang_scheme_claims.scheme_claims,
    },
}
FIGURES = {
    f"{paper}-{number}": figure
    for paper, figures in PAPERS.items()
    for number, figure in figures.items()
}
DOCS = Path(__file__).parents[2] / "docs"
_TEMPLATE = Path(__file__).with_name("page.md")
_LEAD = Path(__file__).with_name("lead.md")  # true of the default size and seed


def judge(study: Study, paper: str) -> dict[str, list[Claim]]:
    """A paper's tables of claims. It runs the experiments that their failures call for."""
    return {name: list(claims(study)) for name, claims in TABLES[paper].items()}


def write_beside_figures(study: Study) -> Path:
    """Write claims.md in the study's folder."""
    return _write(study, study.folder / "claims.md", "", "")


def write_in_manual(study: Study, docs: Path = DOCS) -> Path:
    """Write papers.md, and the pictures in 64 colours, which makes them a third of the size."""
    pictures = docs / "images" / "papers"
    pictures.mkdir(parents=True, exist_ok=True)
    for name in FIGURES:
        with Image.open(study.folder / f"{name}.png") as image:
            small = image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
            small.save(pictures / f"{name}.png", optimize=True)
    return _write(study, docs / "papers.md", "images/papers/", _LEAD.read_text(encoding="utf-8"))


def _write(study: Study, path: Path, pictures: str, lead: str) -> Path:
    parts, tallies = {}, []
    for paper, figures in PAPERS.items():
        tables = judge(study, paper)
        tallies.append(_tally(paper, [claim for table in tables.values() for claim in table]))
        for name, claims in tables.items():
            parts[f"{name}_claims"] = "\n".join(_claim_row(c, name != "queue") for c in claims)
        parts[f"{paper}_figures"] = "\n\n".join(
            f"**Fig. {n}.** {figure.caption}.\n\n![Fig. {n}]({pictures}{paper}-{n}.png)"
            for n, figure in figures.items()
        )
    template = _TEMPLATE.read_text(encoding="utf-8")
    facts = {"sizes": study.sizes, "origin": study.origin, "tallies": "\n".join(tallies)}
    parts["regrets"] = "\n".join(_row(*cells) for cells in zhang_claims.regrets(study))
    files.write_text(path, template.format(lead=lead, **parts, **facts))
    return path


def _tally(paper: str, claims: list[Claim]) -> str:
    count = Counter(claim.finding.verdict for claim in claims)
    whose = Counter(c.cause.whose for c in claims if c.finding.verdict is Verdict.FAILS)
    causes = ", ".join(f"{whose[each]} {each.value}" for each in Whose)
    return _row(paper.title(), *(str(count[verdict]) for verdict in Verdict), causes)


def _claim_row(claim: Claim, with_second: bool) -> str:
    ours, verdict = claim.finding
    cause = claim.cause if verdict is Verdict.FAILS else ""
    second = [str(claim.second or "")] * with_second
    return _row(
        claim.figure, claim.text, claim.paper, f"{ours}: **{verdict.value}**", *second, str(cause)
    )


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
