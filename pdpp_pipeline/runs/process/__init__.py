"""Running a connector as a process, and recording what it sends."""
