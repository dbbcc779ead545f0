"""USAA, from CSV exports and PDF statements."""
