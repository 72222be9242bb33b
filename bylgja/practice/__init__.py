"""The practice site: invented data, served on loopback, to try things on."""
