"""Plans, accounts and transactions from the YNAB API."""
