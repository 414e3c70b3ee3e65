"""Inventories of a folder's bytes, and checks of a folder against a manifest.

`take` makes and writes an inventory, and `report` spells one. `verify` reads a manifest in any of the
`formats`, bags included, and has `compare` hold it against a folder or a second manifest. Both list
with `scan` and hash with `reading`. Nothing is imported here, so that neither command loads the other.
"""
