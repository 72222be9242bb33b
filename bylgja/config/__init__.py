"""The workspace and its files, read once into frozen, typed values."""
