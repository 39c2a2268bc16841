"""The functions of the library. Each has an async twin whose name starts with `a`."""
