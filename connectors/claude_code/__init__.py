"""Claude Code's transcripts, skills, commands and memory notes."""
