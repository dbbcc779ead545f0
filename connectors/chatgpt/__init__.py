"""The official ChatGPT data export."""
