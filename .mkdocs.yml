site_name: tlsmixed
site_description: Mixed models for thermal load sensitivity, in Python
site_dir: build/site
use_directory_urls: false
strict: true
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
hooks: [.ci/site_hooks.py]

theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true, pygments_style: friendly}
  - pymdownx.superfences
  - toc: {permalink: "#", toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # types are given in the signatures
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            members_order: source
            filters: ["!^_", "!^(catalogue|concerns|targets|proper|log_kernel|support|terms)$"]

nav:
  - index.md
  - Start:
      - which-model.md
      - Tutorial: tutorial.md
      - Formulas and data: formulas.md
      - From other packages: coming-from.md
  - Thermal assays:
      - Survival: tls.md
      - Event times and ratios: event-times.md
      - one-axis.md
      - ramps.md
      - Performance curves: tpc.md
  - Thermal results:
      - Lethal times and limits: derived.md
      - own-numbers.md
      - heat-injury.md
      - field.md
      - two-stage.md
  - Other models and terms:
      - Linear and generalised: glmm.md
      - own-curves.md
      - Several traits: traits.md
      - smooths.md
      - Time and space: series.md
      - pedigrees-and-trees.md
  - Reporting a fit:
      - intervals.md
      - Tests, means and contrasts: tests-and-contrasts.md
      - prediction.md
      - plots.md
      - saving.md
  - Checking a fit:
      - checks.md
      - robust.md
      - Bootstrap: bootstrap.md
      - integration.md
  - Priors:
      - likelihood-or-posterior.md
      - priors.md
      - penalised.md
      - posterior.md
  - Many fits:
      - Simulation and planning: coverage.md
      - many-models.md
  - Look up:
      - troubleshooting.md
      - limits.md
      - reference.md
      - citing.md
  - Evidence and methods:
      - speed.md
      - validation.md
      - mathematics.md
      - architecture.md
