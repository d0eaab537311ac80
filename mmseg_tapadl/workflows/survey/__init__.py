"""`mmseg-tapadl survey`: checking a model on footage without labels, and picking frames to label."""
