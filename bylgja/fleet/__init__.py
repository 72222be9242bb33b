"""The `source` commands, which rename and retire sources and rename their fields."""
