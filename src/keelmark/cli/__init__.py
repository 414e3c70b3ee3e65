"""The command line. A command parses its arguments, calls the library, and renders the result."""
