"""Evidence that travels: `packs` for one workspace, and `fleet` for many machines.

Both read the capabilities through their libraries, and choose field by field what may leave the machine.
"""
