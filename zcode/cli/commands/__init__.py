"""One module for each command, which it defines under its own name."""
