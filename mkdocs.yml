site_name: cvkernel
site_description: Fast, leak-free cross-validation for any ML framework
site_dir: build/site
strict: true
# Links name their files, so the site opens straight from the disk. Only search needs a server.
use_directory_urls: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/view-column
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - navigation.top
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey

extra_css:
  - site.css

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., adapters]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "!^(stored|get_metadata_routing|set_split_request)$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            preload_modules: [cvkernel_adapters]
            separate_signature: true
            line_length: 80
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - moving-from-scikit-learn.md
  - Recipes:
      - A competition: recipes/competition.md
      - A backtest: recipes/backtest.md
      - Pricing: recipes/pricing.md
      - Fraud: recipes/fraud.md
      - Fine-tuning: recipes/fine-tuning.md
      - SHAP: recipes/shap.md
      - A paper's comparison: recipes/paper.md
      - A clinical risk model: recipes/clinical.md
      - A causal effect: recipes/causal.md
  - Guide:
      - Set up a run:
          - evaluate.md
          - folds.md
          - backtests.md
          - purged-and-spatial.md
          - metrics.md
          - more-jobs.md
          - audit.md
      - Bring your model:
          - boosters.md
          - scikit-learn.md
          - torch.md
          - keras.md
          - rnn.md
          - own-training.md
      - Read the result:
          - results.md
          - intervals.md
          - comparing.md
          - prediction-intervals.md
          - importances.md
          - plots.md
      - Improve the model:
          - trying-ideas.md
          - search.md
          - blending.md
          - thresholds.md
      - Hand it over:
          - report.md
          - saving.md
          - serving.md
          - refit-and-assess.md
      - Run at scale:
          - large-data.md
          - checkpoints.md
          - shortcuts.md
          - performance.md
      - Extend cvkernel:
          - adapters.md
          - architecture.md
  - API reference:
      - reference/runs.md
      - reference/results.md
      - reference/folds.md
      - reference/metrics.md
      - reference/adapters.md
      - reference/scikit-learn.md
      - reference/extending.md
