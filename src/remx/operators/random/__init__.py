"""Random samplers and probability densities."""
