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
  - Concepts: concepts.md
  - How to:
      - Find a shortcut: scan.md
      - Fix a model: guide.md
      - Prove the fix: measures.md
      - Mark only a few rows: spreading.md
      - Mark rows on the page: loop.md
      - Use your own files: files.md
      - Bring marks from a labelling tool: marks.md
      - Work with text and transformers: transformers.md
      - Predict numbers or several labels: targets.md
      - Keep your own training loop: own-loop.md
      - Search with scikit-learn: search.md
      - Explain a model: explainers.md
      - Run many experiments: sweeps.md
      - Save a model and predict: saving.md
      - Serve a model elsewhere: export.md
  - Reference:
      - The estimator: estimator.md
      - The defaults: defaults.md
      - Methods: methods.md
      - Catalogue: catalogue.md
      - Specs and commands: specs.md
      - File formats: formats.md
      - API: api.md
  - Measured:
      - Results: results.md
      - The paper reproduced: reproduction.md
      - Speed: speed.md
  - Project:
      - Contributing: contributing.md
      - Changelog: changelog.md
