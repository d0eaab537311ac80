"""Time and memory of the ops and of whole models, measured side by side."""
