"""Tell coordinates by their columns' names."""

from cvkernel.data.wording import words_in

_WORDS = {
    "latitude": {"latitude", "lat", "lattitude"},
    "longitude": {"longitude", "lon", "long", "lng", "longtitude"},
    "northing": {"northing", "ycoord"},
    "easting": {"easting", "xcoord"},
}


def axis_of(name: object) -> str | None:
    """Return the coordinate that a name such as `pickup_lat` or `decimalLongitude` stands for."""
    words = words_in(name)
    return next((axis for axis, own in _WORDS.items() if own & {*words, "".join(words)}), None)
