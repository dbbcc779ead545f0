"""The pages in a browser: the owner's data to read, and its health, traces and runs."""
