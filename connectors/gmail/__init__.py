"""Gmail, from Takeout and over IMAP."""
