"""A continuous distribution whose tails have been replaced."""

from typing import cast

from tailwise._math.xp import Array
from tailwise.distributions._mixture import Mixture
from tailwise.distributions._truncated import Truncated


class Spliced(Mixture):
    """The first stack is a `Truncated` body, and each other one is a tail that starts where the body is cut."""

    def _breaks(self) -> Array:
        return cast(Truncated, self._stacks[0])._base._breaks()
