"""The queue of files for a person to look at, and what their decisions do."""
