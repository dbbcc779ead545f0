"""What `pdpp up` runs."""
