"""A user's venue, written against the public names alone. It sells TON in one fixed pool.

Its price is a constant. A real venue reads the pool's state through `self.chain`.
"""

from pytoniq_core import Builder

from tonrail import Delivered, Offer, Order, Refusal, Returned, Stranded, Venue
from tonrail.chain import EXCESSES, INTERNAL_TRANSFER, read_message_amount

GAS = 310_000_000
SWAP, TON_TRANSFER = 0x6664DE2A, 0x01F3835D


class OwnVenue(Venue):
    name = "own"

    def __init__(self, chain, options):
        super().__init__(chain, options)
        self.router, self.pton = options["router"], options["pton"]

    def quote(self, sell, buy, amount):
        if (sell.code, buy.code) != ("TON", "USDT"):
            raise Refusal("only TON is sold here, for USDT", code="no_pool")
        route = {
            "to": self.chain.jetton_wallet(self.pton, self.router),
            "ask": self.chain.jetton_wallet(buy.master, self.router),
        }
        return Offer(amount * 29 // 10_000, 0, route)

    def order(self, swap, query_id):
        wallet = swap.hot_wallet
        terms = Builder().store_coins(swap.minimum).store_address(wallet)
        terms.store_uint(0, 5 + 5 + 16 + 2)  # No notifications and no referrer.
        request = Builder().store_uint(SWAP, 32).store_address(swap.route["ask"])
        request.store_address(wallet).store_address(wallet).store_uint(swap.deadline, 64)
        body = Builder().store_uint(TON_TRANSFER, 32).store_uint(query_id, 64)
        body.store_coins(swap.amount).store_address(wallet)
        body.store_maybe_ref(request.store_ref(terms.end_cell()).end_cell())
        return Order(swap.route["to"], swap.amount + GAS, True, body.end_cell())

    def follow(self, swap, message_hash, trace):
        transaction = trace(message_hash)
        if transaction is None:
            return None
        message = transaction.incoming
        if transaction.account == swap.jetton_wallets["USDT"]:
            if transaction.succeeded and message.opcode == INTERNAL_TRANSFER:
                return Delivered(transaction.hash, read_message_amount(message))
            return Stranded(transaction.hash)
        if transaction.account == swap.hot_wallet:
            # `Returned` refunds the customer, so the whole input must be back in the wallet.
            # A pTON transfer also carries unused gas, which is not part of the refund.
            refund = (
                read_message_amount(message) if message.opcode == TON_TRANSFER else message.value
            )
            if min(refund, message.value) >= swap.amount and not transaction.bounced_back:
                return Returned(transaction.hash, "swap_refunded", message.value)
            return Stranded(transaction.hash)
        onward = [sent for sent in transaction.outgoing if sent.opcode != EXCESSES]
        return self.follow(swap, onward[0].hash, trace) if onward else Stranded(transaction.hash)
