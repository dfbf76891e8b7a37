"""The readers of the outbox: the change feed, and webhooks with their deliveries."""
