site_name: oddsmith
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            inherited_members: true
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
nav:
  - index.md
  - Basics:
      - fitting.md
      - formulas.md
      - input-files.md
      - selection.md
      - predicting.md
  - Analysis:
      - heart-analysis.md
      - multinomial-analysis.md
      - inference.md
      - surveys.md
      - coverage.md
      - validation.md
      - plots.md
      - report.md
      - from-r.md
  - Machine learning:
      - penalties.md
      - images.md
      - scikit-learn.md
      - large-data.md
  - Look-up:
      - reference.md
      - mathematics.md
      - model-file.md
      - speed.md
      - code.md
