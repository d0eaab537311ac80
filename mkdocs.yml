site_name: mmseg_tapadl
site_description: Train segmenters that hold up in fog, noise and darkness, and prove it
use_directory_urls: false  # so that the built site opens from a disk
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
hooks: [dev/manual.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start here: index.md
  - Walk-throughs:
      - walkthroughs/paper.md
      - walkthroughs/own-photos.md
      - walkthroughs/night.md
      - walkthroughs/other-model.md
      - walkthroughs/backbone.md
      - walkthroughs/own-idea.md
  - How to:
      - how-to/install.md
      - how-to/train.md
      - how-to/cluster.md
      - how-to/robust-training.md
      - how-to/distillation.md
      - how-to/validate.md
      - how-to/score.md
      - how-to/survey.md
      - how-to/attacks.md
      - how-to/calibrate.md
      - how-to/report.md
      - how-to/sweeps.md
      - how-to/attention.md
      - how-to/predict.md
      - how-to/export.md
      - how-to/python.md
      - how-to/classifiers.md
      - how-to/mmsegmentation.md
      - how-to/migrating.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/configs.md
      - reference/models.md
      - reference/backbones.md
      - reference/method.md
      - reference/plugins.md
      - reference/paper.md
      - reference/data.md
      - reference/exports.md
      - reference/benchmarks.md
      - reference/classification.md
      - reference/files.md
      - results.md
      - performance.md
      - CHANGELOG.md
  - For contributors:
      - CONTRIBUTING.md
      - architecture.md
