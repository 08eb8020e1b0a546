site_name: learnspace
theme: readthedocs
nav:
  - index.md
  - For a platform:
      - course.md
      - year.md
      - assessment.md
      - tracing.md
      - large-data.md
  - For psychometrics:
      - report.md
      - traits.md
      - networks.md
      - criticism.md
  - For knowledge spaces:
      - structures.md
      - curricula.md
      - discovery.md
  - For everyone:
      - files.md
      - fitting.md
      - plots.md
      - migrating.md
  - Look up:
      - reference.md
      - limits.md
      - formats.md
      - mathematics.md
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
