"""Assembles the emulated network and creates its genesis block."""

from pathlib import Path

from tonrail.sandbox.network.cells import Writer, derive_address
from tonrail.sandbox.network.chain import Chain
from tonrail.sandbox.network.dex.exchange import Exchange
from tonrail.sandbox.network.faults import FaultInjector
from tonrail.sandbox.network.index import Index
from tonrail.sandbox.network.jetton_rules import JettonRules
from tonrail.sandbox.network.jettons import JETTONS, Jettons
from tonrail.sandbox.network.timing import INSTANT, Timing
from tonrail.sandbox.network.tvm import load_contract_code

FUNDER = derive_address("funder")
_FUNDER_COINS = 10**9


class EmulatedNetwork:
    def __init__(self, directory: Path, wallet: str, timing: Timing = INSTANT) -> None:
        self.wallet = wallet
        self.chain = Chain(directory, timing)
        self.jettons = Jettons(self.chain)
        self.jetton_rules = self.chain.interceptor = JettonRules(self.chain, self.jettons)
        self.exchange = self.chain.simulator = Exchange(self.chain, self.jettons)
        self.index = Index(self.chain)
        self.faults = FaultInjector(self.chain, self.index, wallet)
        self.chain.should_split_trace = self.faults.should_split_trace
        self.jetton_rules.migrate_locks()
        if not self.chain.seqno:
            self.jettons.deploy_masters()
            self.exchange.deploy()
            self._deploy_funder()
            self.chain.make_block()

    def _deploy_funder(self) -> None:
        """Deploy a real v4 wallet, which also serves as a recipient that does not bounce."""
        data = (
            Writer()
            .write_uint(0, 32 + 32)
            .write_uint(int(FUNDER[2:], 16), 256)
            .write_flag(False)
            .to_cell()
        )
        code = load_contract_code("wallet_v4r2")
        self.chain.update_account(FUNDER, balance=_FUNDER_COINS * 10**9, code=code, data=data)
        for jetton in JETTONS:
            self.jettons.mint(jetton, FUNDER, _FUNDER_COINS * 10**jetton.decimals)
