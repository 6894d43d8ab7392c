site_name: jaxran
site_dir: build/site
strict: true
theme: readthedocs
hooks: [scripts/reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: { show_root_heading: true, show_source: false, heading_level: 3 }
validation: { omitted_files: warn, anchors: warn, unrecognized_links: warn }

nav:
  - index.md
  - Tutorials: [first.md, learn.md, site.md]
  - Tasks:
      - simulate.md
      - flows.md
      - network.md
      - stations.md
      - traces.md
      - record.md
      - sweep.md
      - schedulers.md
      - compare.md
      - scheduling.md
      - training.md
      - environment.md
      - smooth.md
      - reliability.md
      - plan.md
      - queue.md
      - bo.md
      - extend.md
  - The model:
      - model.md
      - conditions.md
      - nr.md
      - uplink.md
      - antennas.md
      - sensitivity.md
      - validation.md
      - papers.md
      - benchmarks.md
  - Reference: [glossary.md, commands.md, settings.md, functions.md, api.md, layout.md]
