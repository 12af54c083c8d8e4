site_name: ppcore
site_description: Train a small, fast model from a folder of photos, and ship it.
site_dir: build/site
strict: true
exclude_docs: site/
hooks: [docs/site/pages.py]

theme:
  name: readthedocs
  highlightjs: false  # it would come from another host
  navigation_depth: 2
extra_css: [tables.css]
markdown_extensions:
  - toc: {permalink: "#"}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - 中文说明: README_cn.md
  - Prepare the data:
      - data.md
      - labelling.md
      - ui.md
  - Train a model:
      - quick.md
      - shapes.md
      - classes.md
      - inspection.md
      - ocr.md
      - text.md
      - tables.md
      - models.md
  - Steer a run:
      - training.md
      - devices.md
      - configs.md
      - performance.md
      - recipes.md
  - Judge it and use it:
      - results.md
      - verdicts.md
      - video.md
      - pipelines.md
      - python.md
  - Ship it:
      - export.md
      - edge.md
      - serving.md
      - slim.md
      - cpp.md
  - Come from another tool:
      - paddledetection.md
      - pytorch.md
  - Look it up:
      - figures.md
      - reference/commands.md
      - reference/functions.md
      - reference/settings.md
      - Upgrading: CHANGELOG.md
      - architecture.md
