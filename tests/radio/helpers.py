from jaxran.cell.state import reader


def link_of(scenario, name, **fields):
    """What the slot tells the models of the papers' flow of that name."""
    read = reader(scenario)
    link = read.of_home(next(home for home in read.structure.homes if home.name == name))
    if name == "urllc":
        link = link._replace(
            load_per_ms=read.sources(read.structure.lane(name), link)[0].link.load_per_ms
        )
    return link._replace(**fields)
