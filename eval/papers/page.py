"""The page of claims and figures. Every number in its tables comes from a study's samples."""

from collections import Counter
from pathlib import Path

from PIL import Image

from eval.papers import setayesh_claims, setayesh_figures, zhang_claims, zhang_figures
from eval.papers.claims import Claim, Verdict
from eval.papers.study import Study
from jaxran.io import files

PAPERS = {
    "setayesh": (setayesh_figures.FIGURES, setayesh_claims.claims),
    "zhang": (zhang_figures.FIGURES, zhang_claims.claims),
}
FIGURES = {
    f"{paper}-{number}": figure
    for paper, (figures, _) in PAPERS.items()
    for number, figure in figures.items()
}
DOCS = Path(__file__).parents[2] / "docs"
_TEMPLATE = Path(__file__).with_name("page.md")
_TOO_WIDE = "The interval is too wide to tell."


def write_beside_figures(study: Study) -> Path:
    """Write claims.md in the study's folder."""
    return _write(study, study.folder / "claims.md", "")


def write_in_manual(study: Study, docs: Path = DOCS) -> Path:
    """Write papers.md, and the pictures in 64 colours, which makes them a third of the size."""
    pictures = docs / "images" / "papers"
    pictures.mkdir(parents=True, exist_ok=True)
    for name in FIGURES:
        with Image.open(study.folder / f"{name}.png") as image:
            small = image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
            small.save(pictures / f"{name}.png", optimize=True)
    return _write(study, docs / "papers.md", "images/papers/")


def _write(study: Study, path: Path, pictures: str) -> Path:
    parts, tallies = {}, []
    for paper, (figures, judge) in PAPERS.items():
        claims = judge(study)
        count = Counter(claim.finding.verdict for claim in claims)
        tallies.append(_row(paper.title(), *(str(count[verdict]) for verdict in Verdict)))
        parts[f"{paper}_claims"] = "\n".join(_claim_row(c, paper == "setayesh") for c in claims)
        parts[f"{paper}_figures"] = "\n\n".join(
            f"**Fig. {n}.** {figure.caption}.\n\n![Fig. {n}]({pictures}{paper}-{n}.png)"
            for n, figure in figures.items()
        )
    template = _TEMPLATE.read_text(encoding="utf-8")
    facts = {"sizes": study.sizes, "origin": study.origin, "tallies": "\n".join(tallies)}
    files.write_text(path, template.format(**parts, **facts))
    return path


def _claim_row(claim: Claim, with_second: bool) -> str:
    ours, verdict = claim.finding
    cause = {Verdict.HOLDS: "", Verdict.UNTESTED: _TOO_WIDE}.get(verdict, claim.cause)
    cells = [claim.figure, claim.text, claim.paper, ours, f"**{verdict.value}**", cause]
    if with_second:
        cells.append(f"{claim.second.ours}: {claim.second.verdict.value}" if claim.second else "")
    return _row(*cells)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
