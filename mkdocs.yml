site_name: lightning-corrdis
site_description: Learn and audit disentangled representations of correlated data
use_directory_urls: false  # The built pages open from disk, with no server.

theme:
  name: material
  font: false  # Nothing is fetched from another site.
  features: [navigation.sections, navigation.footer, content.code.copy]

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Concepts: concepts.md
  - Check a representation:
      - Audit any model's codes: audit.md
      - Prepare a codes file: codes-files.md
      - Encode pictures or texts: encode.md
      - Find and mend a shortcut: shortcuts.md
      - Watch your own model: your-model.md
      - Read the verdict: leak.md
      - Look up a score: metrics.md
  - Mend a representation:
      - Choose a remedy: what-now.md
      - Adapt with a few labels: adaptation.md
  - Train a model:
      - Configure a run: configuration.md
      - Choose a dataset: datasets.md
      - Use your own data: own-data.md
      - Use and extend the models: models.md
      - Train a conditional VAE: conditional.md
      - Train on a cluster: clusters.md
  - Compare methods:
      - From a new method to its table: new-method.md
      - Run a study: studies.md
      - See which findings held: findings.md
  - Reference:
      - Python API:
          - Models: api/models.md
          - Data: api/data.md
          - Callbacks: api/callbacks.md
          - Evaluation: api/evaluation.md
          - Metrics: api/metrics.md
          - Adaptation: api/adaptation.md
      - Speed: speed.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_", "!^on_"]
            docstring_options: {warn_missing_types: false}
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
