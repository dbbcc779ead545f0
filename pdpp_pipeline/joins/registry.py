"""Every join, and so every meaning and every joined table."""

from pdpp_pipeline.joins import payments, people, preferences

JOINS = (payments.JOIN, people.JOIN, preferences.SETTINGS, preferences.ARTIFACTS)
MEANINGS = tuple(meaning for join in JOINS for meaning in join.meanings)
