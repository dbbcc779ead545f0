"""Personal data in Parquet, with every byte accounted for."""

# Every connector process imports this package, so it must stay free of heavy imports.
__version__ = "0.1.0"
