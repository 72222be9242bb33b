"""Tells the public internet from this machine and its networks."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# IPv6 ranges whose last 32 bits are an IPv4 address: compatible, mapped, translated and NAT64.
_CARRIES_IPV4 = tuple(
    map(ip_network, ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96"))
)
# Older versions of Python take parts of these for global.
_NEVER_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "fec0::/10", "64:ff9b:1::/48")))
_LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".home.arpa")


def parse_address(host: str) -> IPv4Address | IPv6Address | None:
    """The address that `host` spells, with or without brackets; None for a name."""
    try:
        return ip_address(host.strip("[]"))
    except ValueError:
        return None


def is_public(host: str) -> bool:
    """Whether an address is on the public internet. A name is judged by its look alone."""
    address = parse_address(host)
    if address is None:
        name = host.rstrip(".")
        return "." in name and not name.endswith(_LOCAL_ENDINGS)
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRIES_IPV4):
            address = IPv4Address(address.packed[-4:])
        else:
            address = address.sixtofour or address
    return (
        address.is_global
        and not address.is_multicast
        and not any(address in network for network in _NEVER_PUBLIC)
    )
