"""Measurements of models: what they attend to, and what they cost."""
