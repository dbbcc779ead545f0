"""`pdpp import`: list the files, ask the connectors, choose connections, and note the result."""
