site_name: tailwise
strict: true
theme:
  name: readthedocs
  highlightjs: false  # it would load from another host
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            force_inspection: true  # the estimators share a docstring, and the package loads its names lazily
            inherited_members: true
            filters: ["!^_", "!^set_.*_request$", "!^get_metadata_routing$"]
            show_root_heading: true
            show_source: false
            show_bases: false
nav:
  - index.md
  - Tutorial: tutorial.md
  - Guides by target: [counts.md, pricing.md, censoring.md, forecasting.md, rare-values.md]
  - Guides by input: [files.md, validation.md, scale.md, media.md, own-network.md]
  - After the fit: [trust.md, explaining.md, production.md]
  - The models: [model.md, methods.md, recipes.md]
  - Reference: [reference.md, api.md, limits.md, format.md, benchmarks.md, papers.md, architecture.md]
