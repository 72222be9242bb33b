"""The product finder: a search form, a Next button and web components, all driven by a script."""

from importlib.resources import files

from bylgja.practice.inventory import DEPARTMENTS
from bylgja.practice.pages import Reply, SiteRequest, page


def finder(request: SiteRequest) -> Reply:
    options = "".join(f"<option>{name}</option>" for name in DEPARTMENTS)
    script = (files("bylgja.practice") / "assets" / "finder.js").read_text(encoding="utf-8")
    content = f"""<h1>Product finder</h1>
<form>
<label>Department <select id="department">{options}</select></label>
<label>Results per page <input id="limit" value="4" size="3"></label>
<button class="go">Find</button>
</form>
<div class="cards"></div>
<nav class="pages"><button class="next" hidden>Next</button></nav>
<script>{script}</script>"""
    return page(request, "Product finder", content)
