"""Codex's rollouts, thread index, prompts, skills and rules."""
