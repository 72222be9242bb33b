from bylgja.config.source.rules import boxes_are_records

__all__ = ["boxes_are_records"]
