"""A hash of ids that is the same in every process and release."""

from hashlib import blake2b


def stable_hash(text: str) -> int:
    """Return 63 well-mixed bits."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1
