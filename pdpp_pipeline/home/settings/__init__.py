"""What the owner has set: connections, their connectors, and secrets."""
