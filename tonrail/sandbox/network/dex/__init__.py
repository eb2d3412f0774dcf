"""A stub for STON.fi v2: routers, constant-product pools and proxy TON (pTON).

It swaps and refunds. It has no liquidity provision, multi-hop swaps or referral vaults.
"""
