from bylgja.config.variables import fill_argument

__all__ = ["fill_argument"]
