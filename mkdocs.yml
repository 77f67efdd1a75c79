site_name: oddsmith
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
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
      - ordinal-and-matched.md
      - inference.md
      - effects.md
      - missing-values.md
      - surveys.md
      - coverage.md
      - validation.md
      - prediction-model.md
      - tables.md
      - plots.md
      - report.md
      - handing-over.md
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
