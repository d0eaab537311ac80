"""Masks and overlays for photos and videos."""
