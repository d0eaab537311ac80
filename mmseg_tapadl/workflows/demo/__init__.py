"""The demo: synthetic street scenes, and a small model that learns them."""
