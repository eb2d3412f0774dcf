"""P9: a quote moves no funds and is used once, and its swap posts the amount received."""

from collections import defaultdict
from collections.abc import Iterator

from chaos.amounts import parse_amount
from chaos.invariants.chain import ChainSwap
from chaos.invariants.observed_state import ObservedState, Violation, get_currency_and_amount


def check_invariants(state: ObservedState) -> Iterator[Violation]:
    swaps: defaultdict[tuple[str, int], list[ChainSwap]] = defaultdict(list)
    for swap in state.chain.swaps:
        swaps[swap.currency, swap.amount].append(swap)

    for planned in state.list_requests("swap"):
        key, (sell, amount), buy = (
            planned.key,
            get_currency_and_amount(planned),
            planned.fields["buy"],
        )
        status, sent = state.get_status(key), swaps.pop((sell, amount), [])
        for response in state.response_log.responses.get(key, ()):
            if response.call_type == "reuse" and not response.refusal:
                yield Violation("P9", "a quote was accepted under a second key", key)
        if len(sent) > (status in ("completed", "failed")):
            yield Violation("P9", f"swap is {status} and was sent {len(sent)} times", key)
        elif status == "completed":
            bought = sent[0].received.get(buy, 0) if sent else 0
            if bought < parse_amount(buy, state.response_log.quotes[key]["minimum"]):
                yield Violation("P9", f"swap received {bought}, below the quote's minimum", key)
        elif sent and sent[0].received != {sell: amount}:
            yield Violation("P9", f"swap failed, but the DEX sent {sent[0].received}", key)
    for unplanned_swaps in swaps.values():
        yield Violation("P9", f"swaps that are not in the load plan: {unplanned_swaps}")
