"""Loops and branches, whose bodies are subgraphs of a symbol."""
