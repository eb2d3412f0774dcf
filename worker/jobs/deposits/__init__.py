"""The jobs that watch deposit addresses and empty them."""
