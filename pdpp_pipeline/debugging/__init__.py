"""Finding the cause of a bad run from its trace."""
