"""Reading the account through the site's own API, from inside its page."""
