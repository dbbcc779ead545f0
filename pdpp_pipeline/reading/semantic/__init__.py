"""The index of meanings: the model, and the vectors of the owner's texts."""
