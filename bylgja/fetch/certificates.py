"""Tells apart the reasons why a server's certificate is refused, and gives the fix for each."""

import ssl
from contextlib import suppress
from typing import Any

_BUNDLE = "request.ca_bundle"
# What is wrong, and what to do about it.
_EXPIRED = (
    "it has expired",
    "ask the site's owner to renew it, and check this machine's date",
)
_TOO_EARLY = ("it is not valid yet", "correct this machine's date, or wait until it is valid")
_WRONG_NAME = (
    "name mismatch: it is for another host name",
    "use a name that it lists in the URL (try with or without www.), or tell the site's owner",
)
_SELF_SIGNED = (
    "it is self-signed, so its authority is unknown",
    f"if you trust the server, save its certificate in a PEM file and name that in {_BUNDLE}",
)
_UNKNOWN_AUTHORITY = (
    "an unknown authority signed it",
    f"if that is a private authority or a proxy that you trust, name its PEM file in {_BUNDLE}",
)
_MISSING_INTERMEDIATE = (
    "the server does not send its intermediate certificate",
    "ask the site's owner to serve the full chain; until then, put the intermediate and its root "
    f"in a PEM file and name that in {_BUNDLE}",
)
_UNKNOWN_ISSUER = (
    "an unknown authority signed it, and no chain came with it",
    "if its root is trusted already, ask the site's owner to serve the missing intermediate; "
    f"if a private authority signed it, set {_BUNDLE}",
)
# By OpenSSL's X509_V_ERR codes.
_FAULTS = {
    9: _TOO_EARLY,
    10: _EXPIRED,
    18: _SELF_SIGNED,
    19: _UNKNOWN_AUTHORITY,
    62: _WRONG_NAME,
    64: _WRONG_NAME,
}
_ISSUER_NOT_FOUND = (2, 20, 21)


class ChainKeepingSocket(ssl.SSLSocket):
    """Adds the certificates that the server sent to a verification error, as `sent_chain`."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except ssl.SSLCertVerificationError as error:
            # Python has no public way to read a refused chain. Without it, the advice is broader.
            with suppress(AttributeError, TypeError, ValueError):
                chain = vars(self).get("_sslobj").get_unverified_chain()  # type: ignore[union-attr]
                vars(error)["sent_chain"] = [each.get_info() for each in chain]
            raise


def explain_refusal(error: ssl.SSLCertVerificationError) -> str:
    """Return what is wrong with the certificate, and what to do."""
    code = getattr(error, "verify_code", 0)
    if code in _ISSUER_NOT_FOUND:
        fault, advice = _issuer_fault(getattr(error, "sent_chain", []))
    elif code in _FAULTS:
        fault, advice = _FAULTS[code]
    else:
        fault = getattr(error, "verify_message", "it is not valid").rstrip(".")
        advice = "tell the site's owner"
    return f"the certificate is not trusted ({fault}); {advice}"


def advice_in(message: str) -> str | None:
    """Return the advice as a sentence, if the error message is about a refused certificate."""
    for _, advice in (*_FAULTS.values(), _MISSING_INTERMEDIATE, _UNKNOWN_ISSUER):
        if advice in message:
            return advice[0].upper() + advice[1:]
    return None


def _issuer_fault(chain: list[dict[str, Any]]) -> tuple[str, str]:
    """OpenSSL has one code for a missing intermediate and an unknown root, but the chains differ.

    A public authority always signs through an intermediate, and says in the certificate where to
    download it. A lone certificate that does not say so could have either fault.
    """
    if len(chain) > 1:
        return _UNKNOWN_AUTHORITY
    return _MISSING_INTERMEDIATE if chain and chain[0].get("caIssuers") else _UNKNOWN_ISSUER
