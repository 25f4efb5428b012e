"""A study's result: in memory, in its folder, and as a reader left it."""
