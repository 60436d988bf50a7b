"""Ids that are made thousands of times a second."""

from hashlib import sha1

_HASHER = sha1(usedforsecurity=False)


def uuid5(namespace: bytes, name: str) -> str:
    """The text of `uuid.uuid5`, at a fraction of its cost."""
    hasher = _HASHER.copy()  # quicker than making one
    hasher.update(namespace + name.encode())
    text = hasher.hexdigest()
    variant = "89ab"[int(text[16], 16) & 3]
    return f"{text[:8]}-{text[8:12]}-5{text[13:16]}-{variant}{text[17:20]}-{text[20:32]}"
