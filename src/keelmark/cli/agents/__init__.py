"""The commands that connect keelmark to coding agents."""
