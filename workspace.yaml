# For Dagster's own tools. PDPP_HOME chooses the home; set DAGSTER_HOME to its dagster/ folder.
load_from:
  - python_module:
      module_name: pdpp_pipeline.assets.definitions
      location_name: pdpp
