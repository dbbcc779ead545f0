"""Chase, from CSV and QFX downloads."""
