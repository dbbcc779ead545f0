"""What is stored: traces, the lake, the ledger, blobs and the journal."""
