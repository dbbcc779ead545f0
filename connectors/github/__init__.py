"""Repositories, stars, issues, pull requests and gists from the GitHub API and its webhooks."""
