"""The target-neutral loops and expressions in which lowerings are written."""
