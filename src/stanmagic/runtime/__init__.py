"""Child processes, progress and cancellation, for compiling and sampling alike."""
