"""Repository keys, accepted only with their pinned fingerprint."""

from __future__ import annotations

import base64

from gpufix.model import openpgp
from gpufix.model.errors import HostError
from gpufix.model.transactions import Key
from gpufix.onhost.packages.manager import Manager

_MOST_BYTES = 1 << 20


def verified_key(key: Key, manager: Manager) -> bytes:
    """In the form that its path asks for. Only the checked packets are kept, never the text around them."""
    try:
        packets = openpgp.dearmour(_text_of(key, manager))
        found = openpgp.fingerprints(packets)
    except (ValueError, OSError) as error:
        raise HostError(f"the key at {key.url} cannot be read: {error}") from None
    if set(found) != {key.fingerprint}:
        raise HostError(f"the repository's key is {' and '.join(found)}, not the pinned {key.fingerprint}")
    if key.path.endswith(".gpg"):
        return packets
    return openpgp.armour(packets)


def _text_of(key: Key, manager: Manager) -> bytes:
    if key.text:
        return base64.b64decode(key.text)
    return manager.fetch(key.url, _MOST_BYTES)
