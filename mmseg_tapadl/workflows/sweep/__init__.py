"""Training and scoring named variants of a config over several seeds."""
