"""The page analysis that `preview`, `new` and `repair` share. It makes no requests.

A box is the element that holds one item of a listing. A sample is a page or a box on which a
field is tried.
"""
