"""Where attention goes, and how a corruption moves it."""
