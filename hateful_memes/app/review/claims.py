"""Who is looking at which meme, so that two people are not led to the same one."""

import time
from collections.abc import Sequence
from threading import Lock

CLAIM_SECONDS = 300


class Claims:
    def __init__(self) -> None:
        self._claims: dict[str, tuple[int, float]] = {}  # For each visitor, a meme and when the claim ends.
        self._lock = Lock()

    def take(self, visitor: str, candidates: Sequence[int]) -> int:
        """Claim the first of these memes that nobody else has open, or failing that the first."""
        with self._lock:
            now = time.monotonic()
            self._claims = {who: claim for who, claim in self._claims.items() if claim[1] > now and who != visitor}
            taken = {meme for meme, _ in self._claims.values()}
            chosen = next((meme for meme in candidates if meme not in taken), candidates[0])
            self._claims[visitor] = chosen, now + CLAIM_SECONDS
            return chosen

    def is_shared(self, visitor: str, meme: int) -> bool:
        with self._lock:
            return any(who != visitor and claimed == meme for who, (claimed, _) in self._claims.items())
