"""Draws a study's figures and writes its claims."""

from multiprocessing.pool import ThreadPool

from eval.papers import page, plots
from eval.papers.study import Study


def reproduce(study: Study, names: list[str]) -> None:
    """Draw the figures, and write the claims if they are all there."""
    if study.is_earlier:
        return _list_stored(study, names)

    def measure(paper: str) -> dict[str, list[plots.Panel]]:
        own = {name: page.FIGURES[name].panels(study) for name in names if name.startswith(paper)}
        if len(names) == len(page.FIGURES):
            page.judge(study, paper)
        return own

    # Compiling keeps only one core busy, so the two papers are measured side by side.
    with ThreadPool(len(page.PAPERS)) as pool:
        for figures in pool.imap_unordered(measure, page.PAPERS):
            for name, panels in figures.items():
                plots.draw(study.folder / name, panels)
                print(study.folder / f"{name}.png", flush=True)
    if len(names) == len(page.FIGURES):
        print(page.write_beside_figures(study))


def _list_stored(study: Study, names: list[str]) -> None:
    """A study of an earlier format measured other systems, so its figures stay as drawn."""
    paths = [study.folder / f"{name}.{kind}" for name in names for kind in ("png", "csv")]
    paths += [study.folder / "claims.md"] * (len(names) == len(page.FIGURES))
    for path in filter(lambda path: path.exists(), paths):
        print(path)
    for path in paths:
        if not path.exists():
            raise study.lacks(path.name)
