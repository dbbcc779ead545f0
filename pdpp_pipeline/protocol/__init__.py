"""The PDPP Collection Profile, without I/O."""
