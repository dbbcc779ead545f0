"""What is known about each connection: runs, cursors, gaps, totals and years."""
