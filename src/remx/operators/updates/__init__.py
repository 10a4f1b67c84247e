"""Optimizer steps: the rules, and the operators that apply them to one weight or many."""
