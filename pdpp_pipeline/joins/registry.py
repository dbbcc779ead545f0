"""Every join, and so every meaning and every joined table."""

from pdpp_pipeline.joins import conversations, payments, people, preferences

JOINS = (payments.JOIN, people.JOIN, preferences.SETTINGS, preferences.ARTIFACTS)
MEANINGS = (*(meaning for join in JOINS for meaning in join.meanings), *conversations.MEANINGS)
