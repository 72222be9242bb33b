"""The practice site's downloads: price lists as CSV, zip and JSON Lines, and PDF data sheets."""

import csv
import json
from datetime import timedelta
from html import escape
from io import BytesIO, StringIO
from zipfile import ZipFile, ZipInfo

from bylgja.practice.inventory import DEPARTMENTS, FIRST_DATE, ShopItem, products
from bylgja.practice.pages import Reply, SiteRequest, not_found, page

_DAYS_LISTED = 3
_SHEETS_LISTED = 4


def index(request: SiteRequest) -> Reply:
    lists = (f'<li><a href="{name}">{name}</a></li>' for name in _price_lists(request))
    sheets = (
        f'<li><a class="sheet" href="sheets/{each.sku}.pdf">{escape(each.title)}</a></li>'
        for each in products(request.look.day)[:_SHEETS_LISTED]
    )
    content = f"""<h1>Downloads</h1>
<h2>Price lists, newest first</h2><ul>{"".join(lists)}</ul>
<h2>Other formats</h2><ul><li><a href="departments.zip">By department</a></li>
<li><a href="products.jsonl">JSON Lines</a></li></ul>
<h2>Data sheets</h2><ul>{"".join(sheets)}</ul>"""
    return page(request, "Downloads", content)


def price_list(request: SiteRequest, name: str) -> Reply:
    day = {"prices.csv": request.look.day, **_price_lists(request)}.get(name)
    return Reply(_as_csv(list(products(day))), "text/csv") if day else not_found(request)


def departments(request: SiteRequest) -> Reply:
    packed = BytesIO()
    with ZipFile(packed, "w") as archive:
        archive.writestr(ZipInfo("README.txt"), "One price list for each department.\n")
        for name in DEPARTMENTS:
            wares = [each for each in products(request.look.day) if each.department == name]
            archive.writestr(ZipInfo(f"{name.lower()}.csv"), _as_csv(wares))
    return Reply(packed.getvalue(), "application/zip")


def json_lines(request: SiteRequest) -> Reply:
    rows = (
        {"sku": each.sku, "title": each.title, "price": each.price}
        for each in products(request.look.day)
    )
    return Reply("".join(f"{json.dumps(row)}\n" for row in rows), "application/jsonl")


def data_sheet(request: SiteRequest, sku: str) -> Reply:
    for each in products(request.look.day):
        if each.sku == sku:
            lines = [each.title, f"Material: {each.material}", f"Weight: {each.weight_kg} kg"]
            return Reply(pdf_of([lines]), "application/pdf")
    return not_found(request)


def _price_lists(request: SiteRequest) -> dict[str, int]:
    """Return each file's name with the day whose prices it has, newest first."""
    days = range(request.look.day, request.look.day - _DAYS_LISTED, -1)
    return {f"prices-{FIRST_DATE + timedelta(day - 1)}.csv": max(day, 1) for day in days}


def _as_csv(wares: list[ShopItem]) -> str:
    text = StringIO()
    rows = ((each.sku, each.title, f"{each.price:.2f}") for each in wares)
    csv.writer(text).writerows([("SKU", "Product name", "Unit price (EUR)"), *rows])
    return text.getvalue()


def pdf_of(pages: list[list[str]]) -> bytes:
    """Return a plain PDF that shows these lines on each page."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 595 842] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for lines in pages:
        shown = "".join(f"<{line.encode('cp1252', 'replace').hex()}> Tj T* " for line in lines)
        stream = f"BT /F1 12 Tf 16 TL 72 770 Td {shown}ET"
        uses = f"/Resources << /Font << /F1 3 0 R >> >> /Contents {len(objects) + 2} 0 R"
        objects.append(f"<< /Type /Page /Parent 2 0 R {uses} >>")
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, start=1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{each}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n"
    return f"{text}{table}{trailer}%%EOF\n".encode()
