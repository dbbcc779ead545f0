"""The built-in connectors, and the kit that they are written on."""
