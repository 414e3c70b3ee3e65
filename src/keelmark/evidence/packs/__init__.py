"""Evidence packs: BagIt bags that let someone who has no keelmark see and check what happened.

`create` has `gather` collect what may be shared, renders the `page`, writes the `bag`, and has
`signatures` and `archives` finish it. `verify` goes the other way, and leaves the hashes to the
inventory's own validation of bags.
"""
