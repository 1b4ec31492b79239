"""The compiled loops of measuring."""
