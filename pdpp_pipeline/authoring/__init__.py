"""Starting a new connector: templates, and a manifest drafted from sample records."""
