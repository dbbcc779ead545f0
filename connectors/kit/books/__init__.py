"""What the bank connectors share. `docs/kit-books.md` is the guide."""
