"""The public functions. Each command is one call to one of them.

Each imports its stage when it is called, so that starting the command line costs no more than the command needs.
"""
