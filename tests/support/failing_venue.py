"""A plug-in venue whose price source is down."""

from tonrail import Unavailable, Venue


class FailingVenue(Venue):
    name = "failing"

    def quote(self, _sell, _buy, _amount):
        raise Unavailable("the venue is down")

    def order(self, swap, query_id):
        raise NotImplementedError

    def follow(self, swap, message_hash, trace):
        raise NotImplementedError
