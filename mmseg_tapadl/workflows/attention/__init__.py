"""The attention analysis, from configs and checkpoints to figures and JSON."""
