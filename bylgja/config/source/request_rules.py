from bylgja.config.source.rules import url_fault

__all__ = ["url_fault"]
