"""What a row is known by in a feedback file."""

import hashlib


def key_of(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:20]
