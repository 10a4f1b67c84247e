"""Numbering tokens."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any


class Vocabulary:
    """Gives index 0 to `unknown_token`, the next to `reserved_tokens`, and the rest by frequency.

    Of the tokens in `counter`, at most `most_freq_count` are taken, each seen `min_freq` times or
    more. Tokens of equal frequency are in their own order.
    """

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Hashable = "<unk>",
        reserved_tokens: Sequence[Hashable] | None = None,
    ) -> None:
        special = dict.fromkeys([unknown_token, *(reserved_tokens or ())])
        if len(special) != 1 + len(reserved_tokens or ()):
            raise AssertionError("reserved_tokens must differ from each other and unknown_token")
        if min_freq <= 0:
            raise AssertionError(f"min_freq must be positive, not {min_freq}")
        ranked = sorted(
            (-count, token)
            for token, count in (counter or {}).items()
            if count >= min_freq and token not in special
        )
        self._unknown_token, self._reserved_tokens = unknown_token, reserved_tokens
        self._number([*special, *(token for _, token in ranked[:most_freq_count])])

    def _number(self, tokens: Iterable[Hashable]) -> None:
        self._idx_to_token = list(tokens)
        self._token_to_idx = {token: index for index, token in enumerate(self._idx_to_token)}

    def __len__(self) -> int:
        return len(self._idx_to_token)

    @property
    def token_to_idx(self) -> dict[Any, int]:
        """The index of each token."""
        return self._token_to_idx

    @property
    def idx_to_token(self) -> list[Any]:
        """The tokens in the order of their indices."""
        return self._idx_to_token

    @property
    def unknown_token(self) -> Hashable:
        """What stands for every token that has no index."""
        return self._unknown_token

    @property
    def reserved_tokens(self) -> Sequence[Hashable] | None:
        """The tokens that have an index however rare they are."""
        return self._reserved_tokens

    def to_indices(self, tokens: Any) -> Any:
        """The index of a token, or those of a list of tokens."""
        if isinstance(tokens, list):
            return [self._token_to_idx.get(token, 0) for token in tokens]
        return self._token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """The token at an index, or those at a list of indices."""
        if isinstance(indices, list):
            return list(map(self.to_tokens, indices))
        if not 0 <= indices < len(self):
            raise ValueError(f"{indices} is not an index of this vocabulary of {len(self)} tokens")
        return self._idx_to_token[indices]
