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
  - Guides: [counts.md, pricing.md, censoring.md, forecasting.md, rare-values.md, explaining.md, media.md, own-network.md]
  - In depth: [model.md, trust.md, validation.md, methods.md, recipes.md, files.md, scale.md, production.md]
  - Look-up: [reference.md, api.md, limits.md, format.md]
  - Evidence: [benchmarks.md, papers.md]
  - For maintainers: [architecture.md]
