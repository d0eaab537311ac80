"""Jobs that join training, scoring and analysis."""
