"""The venues that `[venues]` can name without a plug-in."""

from adapters.dex.stonfi import StonFi
from adapters.dex.venue import Venue

VENUES: dict[str, type[Venue]] = {StonFi.name: StonFi}
