"""The operators of the contrib namespaces."""
