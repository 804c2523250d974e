site_name: glassfit
site_description: Models that explain themselves

# The built site opens from disk and fetches nothing. So there are no web fonts, and no repo_url,
# which would make every page call GitHub.
use_directory_urls: false
theme:
  name: material
  font: false
  icon:
    logo: material/chart-bar
  palette:
    primary: blue grey
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
extra_css:
  - site.css

# docs/api_reference.py adds the API reference as the last section.
nav:
  - Start:
      - index.md
      - tutorial.md
      - models.md
      - coming-from.md
  - Explain and check:
      - explanations.md
      - what-if.md
      - intervals.md
      - validation.md
      - report.md
  - Credit and pricing:
      - credit-scoring.md
      - pricing.md
      - monotone.md
      - rating-tables.md
      - sql.md
      - drift.md
  - Research:
      - formulas.md
      - fixed-effects.md
      - hypothesis-tests.md
  - Your data:
      - files.md
      - tables.md
      - large-tables.md
      - partitioned.md
      - limits.md
  - Methods:
      - gpx.md
      - linear.md
      - glm.md
      - gam.md
      - selection.md
      - trees.md
      - bayes-and-neighbours.md
  - Look up:
      - cli.md
      - api.md
      - saving.md
      - benchmarks.md
      - architecture.md
      - changelog.md

exclude_docs: |
  *.py
  __pycache__/

# `mkdocs build --strict` turns these warnings into failures.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks:
  - docs/api_reference.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/api_reference.py:LinkSeeAlso, docs/api_reference.py:SharedMembers]
            filters: ["!^_", "!^set_.*_request$", "!^saved_name$"]
            heading_level: 1
            inherited_members: true
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
