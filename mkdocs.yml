site_name: xilskorch
use_directory_urls: false  # so that the site opens from a folder
hooks: [.ci/site_hooks.py]
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
extra_css: [site.css]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions:
  - tables
  - fenced_code
  - toc: {permalink: true, slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Find a shortcut: scan.md
      - Choose methods and λ: guide.md
      - Spread a few marks: spreading.md
      - Keep your own training loop: own-loop.md
      - Use your own files: files.md
      - Bring marks from files: marks.md
      - Mark and revise: loop.md
      - Work with text and transformers: transformers.md
      - Predict numbers, several labels or on pairs: targets.md
      - Search with scikit-learn: search.md
      - Run sweeps and reports: sweeps.md
      - Save and predict: saving.md
      - Hand the model back: export.md
  - Reference:
      - The estimator: estimator.md
      - Methods: methods.md
      - Explainers: explainers.md
      - Catalogue: catalogue.md
      - Measures: measures.md
      - Specs: specs.md
      - API: api.md
  - Figures:
      - Results: results.md
      - The paper reproduced: reproduction.md
      - Speed: speed.md
  - Project:
      - Contributing: contributing.md
      - Changelog: changelog.md
