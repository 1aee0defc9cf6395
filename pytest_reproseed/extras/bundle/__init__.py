"""A reproduction that can travel: written on one machine, checked and replayed on another."""
