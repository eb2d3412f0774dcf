"""The event sequence and webhook deliveries."""
