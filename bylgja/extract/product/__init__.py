"""Reads a product's page from any shop, with no selectors. `reading.py` has the main path."""

from bylgja.extract.document import Document
from bylgja.extract.product.values import Product


def product_of(document: Document) -> Product:
    """Return the page's product. It is worked out once for each document."""
    if Product not in document.memo:
        # Imported here, because it compiles many patterns that other configs do not need.
        from bylgja.extract.product.reading import read_product

        tree = document.html
        document.memo[Product] = read_product(document, tree.root) if tree else Product()
    product: Product = document.memo[Product]
    return product
