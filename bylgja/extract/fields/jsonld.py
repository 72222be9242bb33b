"""The names that `authoring` takes from `extract.jsonld`."""

from bylgja.extract.jsonld import LinkedData, LinkedNode

__all__ = ["LinkedData", "LinkedNode"]
