"""Rules are data: the TOML files here, and the user's own. `book` loads them; `scanner` applies them."""
