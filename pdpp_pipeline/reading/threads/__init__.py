"""A thread as a conversation, read from the streams that the manifest gives such a meaning."""
