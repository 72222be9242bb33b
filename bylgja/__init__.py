"""Bylgja keeps a database of web data fresh.

The public interface is the command line, the config files, the JSON output and the documented
tables. Every Python name in this package is private and may change in any release.
"""

__version__ = "1.1.0"
