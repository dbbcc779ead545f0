"""Slack workspace exports, and the output of slackdump."""
