site_name: learnspace
theme: readthedocs
nav:
  - index.md
  - structures.md
  - fitting.md
  - curricula.md
  - networks.md
  - traits.md
  - tracing.md
  - assessment.md
  - files.md
  - large-data.md
  - report.md
  - criticism.md
  - discovery.md
  - plots.md
  - migrating.md
  - reference.md
  - mathematics.md
  - formats.md
  - limits.md
  - benchmarks.md
  - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            inherited_members: true
            show_source: false
            allow_inspection: false
