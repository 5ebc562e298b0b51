"""How many prefill pools and decode pools keep each other busy."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Rates:
    """The requests a second of one pool of each kind."""

    prefill: float
    decode: float

    @property
    def ratio(self) -> float:
        """Prefill pools for each decode pool."""
        return self.decode / self.prefill

    def carried(self, prefills: int = 1, decodes: int = 1) -> float:
        return min(prefills * self.prefill, decodes * self.decode)

    def counts(self, cards: int, prefill_cards: int, decode_cards: int) -> tuple[int, int] | None:
        """The pools of each kind that carry the most on so many cards. None if there is no room for one of each."""
        prefills = range(1, (cards - decode_cards) // prefill_cards + 1)
        every = ((count, (cards - count * prefill_cards) // decode_cards) for count in prefills)
        return max(every, key=lambda counts: self.carried(*counts), default=None)
