"""Checkpoints: exact states of a workspace in a private git store. Start reading at `workspace.py`."""
