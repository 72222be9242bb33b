"""Restores the e-mail addresses that Cloudflare masks, as its script does in a browser."""

from selectolax.lexbor import LexborNode

MASKED_TEXT = "data-cfemail"  # the attribute of an element that stands in for an address
_MASKED_LINK = "/cdn-cgi/l/email-protection"
MASKED_ELEMENTS = f'[{MASKED_TEXT}], [href*="{_MASKED_LINK}#"]'


def restore_emails(root: LexborNode) -> None:
    """Put each address into its link and its stand-in. One that is damaged is left alone."""
    for link in root.css(f'[href*="{_MASKED_LINK}#"]'):
        if address := _decoded((link.attrs.get("href") or "").partition("#")[2]):
            link.attrs["href"] = "mailto:" + address.replace("&amp;", "&")
    for stand_in in root.css(f"[{MASKED_TEXT}]"):
        if address := _decoded(stand_in.attrs.get(MASKED_TEXT) or ""):
            for child in list(stand_in.iter(include_text=True)):
                child.decompose(recursive=False)
            stand_in.insert_child(address)
            if _MASKED_LINK in (stand_in.attrs.get("href") or ""):
                stand_in.attrs["href"] = f"mailto:{address}"


def _decoded(code: str) -> str | None:
    """The code is UTF-8 in hexadecimal, each byte of it XORed with a key that comes first."""
    try:
        key, *masked = bytes.fromhex(code)
        address = bytes(byte ^ key for byte in masked).decode()
    except ValueError:
        return None
    return address if address.isprintable() else None
