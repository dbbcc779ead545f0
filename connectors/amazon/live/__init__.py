"""Collecting from amazon.com in the owner's browser."""
