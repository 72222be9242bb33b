"""Helps to write and maintain configs: `validate`, `preview`, `new` and `repair`."""
