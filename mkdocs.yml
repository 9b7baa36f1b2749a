site_name: immpnn
strict: true
theme: {name: readthedocs, highlightjs: false}
markdown_extensions: [pymdownx.superfences]
exclude_docs: "*.py\n__pycache__/"
validation: {omitted_files: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/doctests.py]
            show_root_heading: true
            show_source: false
            show_bases: false
nav:
  - Start: index.md
  - Library: [model.md, backbones.md, coarseners.md, mixers.md, geometry.md, plugins.md, testing.md, hierarchies.md, analysis.md]
  - Command line: [training.md, datasets.md, sweeps.md, files.md]
  - Reference: [options.md, results.md, speed.md, paper.md, api.md]
