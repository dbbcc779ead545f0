"""Commands are disturbed in every way we can think of, and must lose nothing.

docs/durability.md says how. Start at invariants.py.
"""
