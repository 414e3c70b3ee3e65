"""Put keelmark's hooks and skills where agents look for them, and take them out again."""
